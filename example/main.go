// Command example tells the story of seven orders: each write reaches a sink
// before it commits, and a write that the sink refuses is rolled back.
//
// With no flags it needs no server. Run "make demo ARGS=-help" for the flags.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
)

// settings are the flags.
type settings struct {
	mysql, sink, address, target string
}

func main() {
	var s settings
	flag.StringVar(&s.mysql, "mysql", "", "`DSN` of a real server, such as root@tcp(127.0.0.1:3306)/ (default: an embedded engine)")
	flag.StringVar(&s.sink, "sink", "bolt", "bolt, elasticsearch, mongo or box")
	flag.StringVar(&s.address, "address", "", "the sink's file, URL or host:port (default for bolt: a temporary file)")
	flag.StringVar(&s.target, "target", orderTable, "the bucket, index, collection or space to write to")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
