package parser

// Edit replaces a span of Plan.Text. An empty span makes it an insertion.
type Edit struct {
	Span
	Text string
}

// ShareLock is the locking clause that MySQL and MariaDB both accept.
const ShareLock = " LOCK IN SHARE MODE"

func insertion(at int32, text string) Edit { return Edit{Span{int(at), int(at)}, text} }

// subqueryLocks appends the edits that lock every query nested in p. A write
// reads the latest rows in its subqueries, while a locking SELECT would read
// them from the snapshot.
func (p phrase) subqueryLocks(edits []Edit) []Edit {
	for i := p.lo; i < p.hi; i++ {
		if p.opensQuery(i) {
			edits = p.inside(i).queryLocks(edits)
			i = p.next(i) - 1
		}
	}
	return edits
}

// queryLocks does the same for p, which is itself a query.
func (p phrase) queryLocks(edits []Edit) []Edit {
	body := p.from(p.pastWith())
	edits = p.cut(p.lo, body.lo).subqueryLocks(edits)
	if !body.has("UNION", "EXCEPT", "INTERSECT") {
		return body.blockLocks(edits, "", "")
	}
	for !body.empty() {
		end := body.find("UNION", "EXCEPT", "INTERSECT")
		if end == body.hi {
			end = body.find("ORDER", "LIMIT") // these belong to the whole union
			return body.cut(body.lo, end).blockLocks(edits, "(", ")")
		}
		edits = body.cut(body.lo, end).blockLocks(edits, "(", ")")
		body = body.from(body.past(end+1, "ALL", "DISTINCT"))
	}
	return edits
}

func (p phrase) blockLocks(edits []Edit, opener, closer string) []Edit {
	reads := p.is(p.lo, "TABLE") || p.is(p.lo, "SELECT") && p.has("FROM")
	locked := p.findRow("FOR", "UPDATE") < p.hi || p.findRow("FOR", "SHARE") < p.hi || p.has("LOCK")
	if !reads || locked {
		return p.subqueryLocks(edits)
	}
	edits = p.subqueryLocks(append(edits, insertion(p.tokens[p.lo].start, opener)))
	return append(edits, insertion(p.tokens[p.hi-1].end, ShareLock+closer))
}
