package parser

import "strings"

// control recognises the statements that steer a transaction or a session.
func (p phrase) control(plan *Plan) bool {
	first := p.lo
	switch {
	case p.is(first, "BEGIN") && p.past(first+1, "WORK") == p.hi, p.reads(first, "START", "TRANSACTION"):
		plan.Kind = Begin
	case p.is(first, "COMMIT", "ROLLBACK"):
		return p.completion(plan)
	case p.is(first, "SAVEPOINT"):
		plan.Kind, plan.Label = Savepoint, p.label(first+1)
	case p.reads(first, "RELEASE", "SAVEPOINT"):
		plan.Kind, plan.Label = Release, p.label(first+2)
	case p.is(first, "USE"):
		plan.Kind, plan.Effects.Session = Use, true
	case p.is(first, "SET") && !p.is(first+1, "PASSWORD", "DEFAULT") && (!p.is(first+1, "STATEMENT") || !p.has("FOR")):
		p.from(first + 1).set(plan)
	case p.is(first, "PREPARE"):
		plan.Kind, plan.Label, plan.Source = Prepare, p.label(first+1), p.from(first+3).expr()
	case p.reads(first, "EXECUTE", "IMMEDIATE") && first+2 < p.hi && !p.is(first+2, "USING"):
		plan.Kind, plan.Source = Execute, p.cut(first+2, p.find("USING")).expr()
	case p.is(first, "EXECUTE"):
		plan.Kind, plan.Label = Execute, p.label(first+1)
	case p.is(first, "DEALLOCATE", "DROP") && p.is(first+1, "PREPARE"):
		plan.Kind, plan.Label = Deallocate, p.label(first+2)
	case p.is(first, "LOCK") && p.is(first+1, "TABLE", "TABLES"), p.is(first, "FLUSH") && p.has("LOCK", "EXPORT"):
		plan.Kind = LockTables
	case p.is(first, "UNLOCK") && p.is(first+1, "TABLE", "TABLES"):
		plan.Kind = UnlockTables
	case p.is(first, "XA") && p.is(first+1, "START", "BEGIN"):
		plan.Kind = XAStart
	case p.is(first, "XA") && p.is(first+1, "COMMIT", "ROLLBACK"):
		plan.Kind = XAFinish
	case p.reads(first, "XA", "PREPARE"):
		plan.Kind = XAPrepare
	case p.is(first, "XA"):
		plan.Kind = Read
	default:
		return false
	}
	return true
}

func (p phrase) label(i int) string { return strings.ToLower(strings.TrimRight(p.value(i), " ")) }

// completion accepts only well-formed COMMIT and ROLLBACK, because the sink is
// written before the server has seen the text.
func (p phrase) completion(plan *Plan) bool {
	kind, i := Commit, p.lo+1
	if p.is(i, "WORK") {
		i++
	}
	if p.is(p.lo, "ROLLBACK") {
		if kind = Rollback; p.is(i, "TO") {
			plan.Kind, plan.Label = RollbackTo, p.label(p.hi-1)
			return true
		}
	}
	chain, noChain := p.reads(i, "AND", "CHAIN"), p.reads(i, "AND", "NO", "CHAIN")
	if chain {
		i += 2
	} else if noChain {
		i += 3
	}
	if p.reads(i, "NO", "RELEASE") {
		i += 2
	} else if p.is(i, "RELEASE") && !chain {
		i++
	}
	if i != p.hi || p.malformed {
		return false
	}
	plan.Kind, plan.Chain, plan.NoChain = kind, chain, noChain
	return true
}

// set reads what follows SET.
func (p phrase) set(plan *Plan) {
	plan.Kind = Set
	if level := p.findRow("ISOLATION", "LEVEL") + 2; p.is(p.lo, "TRANSACTION") {
		if plan.NextIsolation = "UNKNOWN"; level < p.hi {
			plan.NextIsolation = strings.ToUpper(p.raw(level) + "-" + p.raw(level+1))
		}
		return
	}
	// A scope keyword holds for the assignments after it.
	global, items, mentioned := false, 0, false
	defer func() { plan.AutocommitUnclear = mentioned && (items > 1 || plan.Autocommit.Empty()) }()
	for item := range p.items {
		if items++; item.kind(item.lo) == userToken {
			continue
		}
		for i := item.lo; i < item.hi && !item.assigns(i); i++ {
			mentioned = mentioned || strings.Contains(item.label(i), "autocommit")
		}
		plan.Effects.Session = true
		name, i := item.setting()
		if item.is(i-2, "GLOBAL", "PERSIST", "PERSIST_ONLY", "SESSION", "LOCAL") {
			global = !item.is(i-2, "SESSION", "LOCAL")
		}
		if global && item.kind(item.lo) != systemToken {
			continue
		}
		switch name {
		case "autocommit":
			plan.Autocommit = item.from(i + 1).expr()
		case "timestamp":
			plan.SetsTimestamp = true
		case "transaction_isolation", "tx_isolation":
			if item.label(item.lo) == "@@"+name { // without a scope, it holds for one transaction
				plan.NextIsolation = "UNKNOWN"
			}
		}
	}
}

// setting returns the variable that an item of SET assigns, without a session
// scope, and the index after it.
func (p phrase) setting() (string, int) {
	i := p.past(p.lo, "GLOBAL", "PERSIST", "PERSIST_ONLY", "SESSION", "LOCAL")
	name := p.label(i)
	for _, prefix := range []string{"@@", "session.", "local."} {
		name = strings.TrimPrefix(name, prefix)
	}
	return strings.Trim(name, "`\"'"), i + 1
}
