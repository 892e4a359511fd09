// Package basefile reads basefiles and loads them into MySQL or MariaDB.
//
// A basefile is a text file that describes itself. Its name gives the database,
// the table and the size of the key, and its header gives the columns:
//
//	shop#stock#20240131#1#0.txt
//
//	# after_command = DELETE FROM stock WHERE units = 0
//	sku	!units:INT	price:DECIMAL(8,2)
//	A-1	12	9.90
//
// [Load] creates what is missing and upserts the rows in one transaction. It
// takes any *sql.DB; on one opened with the lockstep driver the rows also reach
// the sink. [Prepare] stops before the first change, and [Reader] only parses.
//
// A file's before_command and after_command run as SQL with the account's
// privileges. Nothing else in a file can. Errors give a position, never a value.
package basefile
