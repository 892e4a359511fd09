package journal

import (
	"context"
	"slices"
	"strconv"
)

// Untidy signals when Tidy has work to do.
func (j *Journal) Untidy() <-chan struct{} { return j.untidy }

func (j *Journal) markUntidy() {
	select {
	case j.untidy <- struct{}{}:
	default:
	}
}

// Tidy records the doubted tickets as intents that are due, and deletes the
// intents whose tickets have all ended. It reports whether it recorded any.
// What fails is kept for the next call. Calls must not overlap.
func (j *Journal) Tidy(ctx context.Context) (recorded bool, err error) {
	for err == nil {
		shares, terms, keys := j.nextDoubts()
		if len(shares) == 0 {
			err = j.deleteSettled(ctx)
			break
		}
		if _, err = j.insert(ctx, j.db, 0, terms, compact(keys)); err == nil {
			recorded = true
			j.dropDoubts(len(shares))
		} else if ErrorNumber(err) == errNoTable {
			err = j.Ensure(ctx)
		}
	}
	if err != nil {
		j.markUntidy()
		return recorded, j.explain(ctx, "tidying", err)
	}
	return recorded, nil
}

// nextDoubts returns the oldest doubts, as many as fit in a row.
func (j *Journal) nextDoubts() (shares []*share, terms Terms, keys []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	terms.State = Open
	for i, s := range j.doubted {
		if i > 0 && int64(len(keys)+len(s.keys)) > j.pieceSize.Load() {
			break
		}
		shares, keys, terms.Settle = j.doubted[:i+1], append(keys, s.keys...), max(terms.Settle, s.settle)
	}
	return shares, terms, keys
}

func (j *Journal) dropDoubts(n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.doubted[:n] {
		j.release(s)
	}
	j.doubted = slices.Delete(j.doubted, 0, n)
}

func (j *Journal) deleteSettled(ctx context.Context) error {
	j.mu.Lock()
	ids := j.settled
	j.settled = nil
	j.mu.Unlock()

	_, err := j.delete(ctx, j.db, ids)

	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil && ErrorNumber(err) != errNoTable {
		j.settled = append(ids, j.settled...)
		return err
	}
	for _, id := range ids {
		if j.held[id] == 0 {
			delete(j.held, id)
		}
	}
	return nil
}

func (j *Journal) delete(ctx context.Context, db execer, ids []uint64) (deleted int64, err error) {
	return j.execByID(ctx, db, "DELETE FROM ", "", ids)
}

// execByID runs head, the table's name and tail on the rows with the ids.
func (j *Journal) execByID(ctx context.Context, db execer, head, tail string, ids []uint64) (affected int64, err error) {
	for chunk := range slices.Chunk(ids, j.idsPerStatement()) {
		table, err := j.table(ctx)
		if err != nil {
			return 0, err
		}
		// MariaDB scans so small a table. The limit stops the scan before it
		// locks the gap at the end, where every insert goes.
		result, err := db.ExecContext(ctx, head+table+tail+whereID(chunk)+" LIMIT "+strconv.Itoa(len(chunk)))
		if err != nil {
			return 0, err
		}
		n, err := result.RowsAffected()
		if err != nil {
			return 0, err
		}
		affected += n
	}
	return affected, nil
}

func (j *Journal) idsPerStatement() int {
	const idLength, most = 21, 1000
	return int(min(j.pieceSize.Load()/idLength, most))
}

func whereID(ids []uint64) string {
	list := []byte(" WHERE id IN (")
	for _, id := range ids {
		list = append(strconv.AppendUint(list, id, 10), ',')
	}
	list[len(list)-1] = ')'
	return string(list)
}
