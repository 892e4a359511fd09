package cache_test

import (
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/cache"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/sync"
)

const renameAnn = "UPDATE users SET name = 'anna' WHERE id = 1"

var ann, bob = byID{1}, byID{2}

// eachRace runs a test with the reader in the writer's process, and in another.
// The other writer defines no pieces, like the lockstep command.
func eachRace(t *testing.T, test func(t *testing.T, reader, writer *rig)) {
	eachStore(t, func(t *testing.T, store string) {
		r := newRig(t, inStore(store))
		test(t, r, r)
	})
	t.Run("two processes", func(t *testing.T) {
		r := newRig(t, inStore(redisURL(t)))
		test(t, r, r.process())
	})
}

func TestLoadThatBeganBeforeTheCommit(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names := reader.names()
		slow := names.slowGet(ann)
		writer.begin(1, renameAnn).finish()
		names.want(ann, "anna", 1) // it does not join the slow load
		Equal(t, "the slow reader's value", slow(), "anna")
		names.want(ann, "anna", 0)
	})
}

func TestLoadBetweenSyncAndCommit(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names := reader.names()
		names.want(ann, "ann", 1)
		w := writer.begin(1, renameAnn).sync()
		names.want(ann, "ann", 1)
		slow := names.slowGet(ann)
		w.commit().after()
		Equal(t, "the slow reader's value", slow(), "anna")
		names.want(ann, "anna", 0)
	})
}

func TestPieceDefinedBetweenSyncAndCommit(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		w := writer.begin(1, renameAnn).sync()
		names := reader.names()
		names.want(ann, "ann", 1)
		w.commit().after()
		names.want(ann, "anna", 1)
	})
}

// Without AfterCommit this is both a crash and an unknown outcome.
func TestCommitWithoutAfterCommit(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names := reader.names()
		names.want(bob, "bob", 1)
		w := writer.begin(1, renameAnn).sync()
		names.want(ann, "ann", 1)
		slow := names.slowGet(ann)
		w.commit()
		misses := names.Stats().Misses
		late := names.getAsync(ann)
		Eventually(t, "the late reader has missed", func() bool { return names.Stats().Misses > misses })
		slow()
		Equal(t, "the late reader's value", late(), "anna")
		names.want(bob, "bob", 0)
	})
}

func TestOneWriterDoesNotEndAnothersHold(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		all := reader.everyone(cache.Spec[cache.None, string]{})
		first := writer.begin(1, renameAnn).sync()
		writer.begin(2, "UPDATE users SET name = 'rob' WHERE id = 2").finish()
		all.want(cache.None{}, "ann,rob", 1)
		first.commit()
		all.want(cache.None{}, "anna,rob", 1)
		first.after()
		all.want(cache.None{}, "anna,rob", 1)
		all.want(cache.None{}, "anna,rob", 0)
	})
}

func TestUndoEndsTheHold(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names := reader.names()
		w := writer.begin(1, renameAnn)
		w.batch.Changes = append(w.batch.Changes, image.Change{Table: writer.users, After: image.Row{int64(3), nil, "cy", nil, nil}})
		w.sync().batch = w.batch.Inverse()
		Check(w.sync().tx.Rollback())
		w.after()
		names.want(ann, "ann", 1)
		names.want(ann, "ann", 0)
	})
}

func TestRepairErasesWhatTheUnknownOldValuesSelected(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names, teams := reader.names(), reader.teams()
		names.want(ann, "ann", 1)
		names.want(bob, "bob", 1)
		teams.want(byID{10}, "ann", 1)
		w := writer.begin(1, "UPDATE users SET team = 20, name = 'anna' WHERE id = 1").commit()
		w.batch.Cause, w.batch.Changes[0].Before = sync.Repair, nil
		w.sync().after()
		teams.want(byID{10}, "", 1)
		teams.want(byID{20}, "anna,bob", 1)
		names.want(ann, "anna", 1)
		names.want(bob, "bob", 0) // a key is known, so other keys are spared

		w = writer.begin(2, "DELETE FROM users WHERE id = 2").commit()
		w.batch.Cause, w.batch.Changes[0].Before = sync.Repair, writer.users.KeyRow(image.Key{int64(2)})
		w.sync().after()
		teams.want(byID{20}, "anna", 1)
	})
}

func TestChangeErasesOldAndNewValuesAndNoOthers(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names, teams := reader.names(), reader.teams()
		names.want(ann, "ann", 1)
		for team, members := range map[int]string{10: "ann", 20: "bob", 30: ""} {
			teams.want(byID{team}, members, 1)
		}
		writer.begin(1, "UPDATE users SET visits = 1 WHERE id = 1").finish()
		teams.want(byID{10}, "ann", 0)
		writer.begin(1, "UPDATE users SET team = 30 WHERE id = 1").finish()
		teams.want(byID{10}, "", 1)
		teams.want(byID{30}, "ann", 1)
		teams.want(byID{20}, "bob", 0)
		names.want(ann, "ann", 0)
		writer.begin(3, "INSERT INTO users (id, team, name, visits) VALUES (3, 20, 'cy', 0)").finish()
		teams.want(byID{20}, "bob,cy", 1)
		writer.begin(2, "DELETE FROM users WHERE id = 2").finish()
		teams.want(byID{20}, "cy", 1)
	})
}

func TestWriterWithoutADependencysColumnErasesAll(t *testing.T) {
	eachRace(t, func(t *testing.T, reader, writer *rig) {
		names, teams := reader.names(), reader.teams()
		names.want(ann, "ann", 1)
		teams.want(byID{10}, "ann", 1)
		w := writer.begin(1, renameAnn)
		altered := *writer.users
		altered.Columns = altered.Columns[:1]
		w.batch.Changes[0] = image.Change{Table: &altered, Before: image.Row{int64(1)}, After: image.Row{int64(1)}}
		w.finish()
		names.want(ann, "anna", 1)
		teams.want(byID{10}, "anna", 1)
	})
}

func TestEraseOvertakesALoad(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		r := newRig(t, inStore(store))
		names := r.names()
		slow := names.slowGet(ann)
		r.Exec(t, renameAnn)
		Check(names.Erase(t.Context(), ann))
		Equal(t, "the slow reader's value", slow(), "anna")
	})
}
