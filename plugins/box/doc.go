// Package box keeps Tarantool in step with MySQL, and reads and writes
// Tarantool through typed records.
//
// Importing the package registers the sync plugin "box", which [New] also
// returns. Each table is a space that the plugin creates, and each row a tuple.
// A batch is one transaction on each shard, and a stale write is ignored.
//
// For typed records, [Declare] checks a struct and its [Description], and
// [Model.On] puts the model on a [Cluster]. The resulting [Space] selects and
// inserts, and a [Record] queues changes and sends them as one update. A model
// with Mirror set serves both halves: the plugin takes its indexes and sharding,
// and the program reads the rows that the plugin wrote.
//
// A Cluster, Plugin, Model, Space and Link are safe for concurrent use, and a
// Record is not. No error message quotes a stored value.
package box
