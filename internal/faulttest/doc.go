// Package faulttest holds only a test: that the sinks converge whatever fails.
//
// The test starts writer processes, which are its own binary, on overlapping
// rows. Each fans out to Elasticsearch, MongoDB and a plain store that accepts
// stale writes. All of a writer's traffic to MySQL, Elasticsearch and the plain
// store passes through the test, as does a report of each step of its commits,
// so the test can strike at an exact step.
//
// By default each fault is injected once. For a long run:
//
//	go test ./internal/faulttest -run Converge -v -timeout 1h -faults 1000 -seed 1
//
// The seed fixes the faults, their order and the writers' choices. It cannot fix
// how the processes interleave.
package faulttest
