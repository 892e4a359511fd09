package driver

import (
	"slices"
	"strconv"
)

// rowCount is what ROW_COUNT() should return after a captured write. The
// server's own has moved on with lockstep's reads.
type rowCount struct {
	rows  int64
	known bool
}

// keepRowCount writes the count into a statement whose calls of ROW_COUNT()
// would otherwise see one of lockstep's statements.
func (c *conn) keepRowCount(r *request, captured bool) error {
	last := c.rowCount
	c.rowCount = rowCount{}
	if len(r.plan.RowCounts) == 0 || r.executes || !captured && (!last.known || r.stmt != nil || len(r.args) > 0) {
		return nil
	}
	count := strconv.FormatInt(last.rows, 10)
	if !last.known {
		var err error
		if count, err = c.link.Value(r.ctx, "ROW_COUNT()"); err != nil {
			return err
		}
	}
	r.text = r.plan.Text
	for _, call := range slices.Backward(r.plan.RowCounts) {
		r.text = r.text[:call.Start] + "(" + count + "+0)" + call.Text + r.text[call.End:]
	}
	r.plan = c.plan(r.text).plan
	return nil
}
