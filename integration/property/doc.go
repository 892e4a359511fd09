// Package property holds the seeded property test of the driver. It has no API.
//
// A seed gives a schema, connection settings and a list of transactions. They
// run through lockstep, and what the sink receives is compared with two
// witnesses that share no code with it: the server's row binlog, and the tables'
// contents after every statement. What the caller sees is compared with the
// plain driver on a twin database.
//
//	go test ./property                               # quick
//	go test ./property -v -statements 100000         # long; prints what was covered
//	go test ./property -run 'TestTwin/^17$' -seed 17 # one seed again
package property
