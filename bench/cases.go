package main

// benchmarks returns every case, in the order that they run.
func benchmarks(rows int) []benchmark {
	var (
		undoLogged     = onPlain(textbookName, false, textbook)
		undoLoggedFast = onPlain(textbookName+" with "+interpolatedName, true, textbook)
		explicit       = drivers(inTransaction)
		withTextbook   = drivers(inTransaction, undoLogged)
		untouched      = []target{timeAtMost(1.05), noExtraRoundTrip}
	)
	all := []benchmark{
		{name: "read", title: "SELECT of one row", workload: readOne, variants: drivers(autocommit), targets: untouched},
		{name: "read-100", title: "SELECT of 100 rows", workload: readRange(100), variants: drivers(autocommit), targets: untouched},
		{name: "read-literal", title: "SELECT of one row, literal SQL", workload: literally(readOne), variants: drivers(autocommit), targets: untouched},
		{name: "unsynced", title: "UPDATE of one unsynced row", tables: []*table{unsynced}, workload: updateOne, variants: explicit, targets: untouched},
		{name: "unsynced-literal", title: "UPDATE of one unsynced row, literal SQL", tables: []*table{unsynced}, workload: literally(updateOne), variants: explicit, targets: untouched},

		{name: "update", title: "UPDATE of one row", link: true, workload: updateOne, variants: withTextbook, targets: []target{timeAtMost(1.25), allocationsAtMost(100)}},
		{name: "insert", title: "INSERT of one row", link: true, workload: insertOne, variants: withTextbook, targets: []target{timeAtMost(1.25)}},
		{name: "delete", title: "DELETE of one row", link: true, workload: deleteOne, variants: withTextbook, targets: []target{timeAtMost(1.25)}},
		{name: "update-50", title: "UPDATE of 50 rows", link: true, workload: updateRange(50), variants: withTextbook, targets: []target{timeAtMost(1.5)}},

		{name: "loopback", title: "UPDATE of one row, loopback", workload: updateOne, variants: withTextbook},
		{name: "autocommit", title: "UPDATE of one row, autocommit", link: true, workload: updateOne, variants: drivers(autocommit)},
		{name: "prepared", title: "UPDATE of one row, prepared once", link: true, workload: updateOne, variants: drivers(preparedOnce)},
		{name: "literal", title: "UPDATE of one row, literal SQL", link: true, workload: literally(updateOne), variants: explicit},
		{name: "limit", title: "UPDATE … ORDER BY … LIMIT 1", link: true, workload: updateFirst, variants: explicit},
		{name: "read-committed", title: "UPDATE of one row, READ COMMITTED", link: true, workload: updateOne, variants: drivers(readCommitted)},
		{name: "gorm-save", title: "GORM Save", link: true, workload: rewriteOne, variants: drivers(withGORM(gormSave))},
		{name: "gorm-create", title: "GORM Create", link: true, workload: insertOne, variants: drivers(withGORM(gormCreate))},
		{name: "wide", title: "UPDATE of one row of 64 columns", link: true, tables: []*table{wide}, workload: updateOne, variants: explicit},
		{name: "uuid", title: "UPDATE of one row, UUID key", link: true, tables: []*table{uuids}, workload: updateUUID, variants: explicit},
		{name: "ten", title: "Ten statements", link: true, workload: tenStatements, variants: explicit},
		{name: "upsert-new", title: "Upsert of one new row", link: true, workload: upsert(0, 1), variants: explicit},
		{name: "upsert-old", title: "Upsert of one existing row", link: true, workload: upsert(1, 0), variants: explicit},
		{name: "upsert-50", title: "Upsert of 50 rows, half new", link: true, workload: upsert(25, 25), variants: explicit},
		{name: "insert-ignore", title: "INSERT IGNORE of 50 rows, half new", link: true, workload: insertIgnore, variants: explicit},
		{name: "replace", title: "REPLACE of 50 rows, half new", link: true, workload: replace, variants: explicit},
		{name: "insert-select", title: "INSERT … SELECT of 50 rows", link: true, tables: []*table{orders, unsynced}, workload: insertSelect, variants: explicit},

		{
			name: "clients", title: "32 clients, one row each", link: true, slowness: 8, method: throughput, workload: updateOne,
			variants: append([]variant{undoLogged, undoLoggedFast}, explicit...), targets: []target{rateAtLeast(2)},
		},
		{name: "hot-row", title: "32 clients, all on one row", link: true, slowness: 5, method: throughput, workload: updateHot, variants: withTextbook},
		{
			name: "mongo", title: "32 clients into MongoDB", slowness: 5, method: mirroring, tables: []*table{mirrored},
			workload: rewriteOne, variants: dualWrites(openCollection), targets: []target{rateAtLeast(1)},
		},
		{
			name: "backfill-mongo", title: "Backfill into MongoDB", method: copying, tables: []*table{mirrored},
			variants: backfills(openCollection), targets: []target{rateAtLeast(0.8)},
		},
		{
			name: "backfill-opensearch", title: "Backfill into OpenSearch", method: copying, tables: []*table{mirrored},
			variants: backfills(openIndex), targets: []target{rateAtLeast(0.8)},
		},
		{
			name: "opensearch", title: "32 clients into OpenSearch", slowness: 9, method: mirroring, tables: []*table{mirrored},
			workload: rewriteOne, variants: dualWrites(openIndex), targets: []target{rateAtLeast(2)},
		},
		{
			name: "searchable", title: "INSERT, then search", method: searching, workload: insertOne,
			variants: []variant{follower(orders), intoStore(openIndex, orders)}, targets: []target{noMisses},
		},

		// These go last, as the server is busy for a while after them.
		{name: "update-10k", title: "UPDATE of 10,000 rows", slowness: 3, workload: updateRange(10_000), variants: withTextbook, targets: []target{timeAtMost(2.2), allocationsAtMost(160_000)}},
		large("large", rows/10, 3),
		large("largest", rows, 1),
	}
	for i := range all {
		b := &all[i]
		if b.tables == nil {
			b.tables = []*table{orders}
		}
		if b.method == nil {
			b.method = latency
		}
	}
	return all
}

func large(name string, rows, rounds int) benchmark {
	return benchmark{
		name: name, title: "UPDATE of " + formatCount(float64(rows)) + " rows", method: scaling(rounds), workload: updateRange(int64(rows)),
		variants: []variant{onPlain(plainName, false, inTransaction), onLockstep(inTransaction)},
	}
}
