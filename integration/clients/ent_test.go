package clients

import (
	sqldriver "database/sql/driver"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"
)

// TestEnt makes the calls that ent's generated builders make.
func TestEnt(t *testing.T) {
	id := func() *sqlgraph.FieldSpec { return sqlgraph.NewFieldSpec("id", field.TypeInt) }
	named := func(table, name string, edges ...*sqlgraph.EdgeSpec) *sqlgraph.CreateSpec {
		spec := sqlgraph.NewCreateSpec(table, id())
		spec.SetField("name", field.TypeString, name)
		spec.Edges = edges
		return spec
	}
	pets := func(ids ...sqldriver.Value) *sqlgraph.EdgeSpec {
		return &sqlgraph.EdgeSpec{Rel: sqlgraph.O2M, Table: "pets", Columns: []string{"owner"}, Target: &sqlgraph.EdgeTarget{IDSpec: id(), Nodes: ids}}
	}
	friends := func(ids ...sqldriver.Value) *sqlgraph.EdgeSpec {
		return &sqlgraph.EdgeSpec{
			Rel: sqlgraph.M2M, Bidi: true, Table: "friends", Columns: []string{"user_id", "friend_id"}, Target: &sqlgraph.EdgeTarget{IDSpec: id(), Nodes: ids},
		}
	}
	eachProtocol(t, func(t *testing.T, r *rig) {
		r.Exec(t, "CREATE TABLE users (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20) UNIQUE, age BIGINT) COLLATE utf8mb4_bin",
			"CREATE TABLE pets (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20), owner BIGINT, FOREIGN KEY (owner) REFERENCES users (id) ON DELETE SET NULL)",
			"CREATE TABLE friends (user_id BIGINT, friend_id BIGINT, PRIMARY KEY (user_id, friend_id), "+
				"FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE, FOREIGN KEY (friend_id) REFERENCES users (id) ON DELETE CASCADE)")
		ctx, client := t.Context(), entsql.OpenDB(dialect.MySQL, r.open())

		bulk := &sqlgraph.BatchCreateSpec{Nodes: []*sqlgraph.CreateSpec{named("pets", "rex"), named("pets", "tom")}}
		r.expect(sqlgraph.BatchCreate(ctx, client, bulk), "+pets[1 rex <nil>], +pets[2 tom <nil>]")
		r.equal(bulk.Nodes[1].ID.Value, 2)
		r.expect(sqlgraph.CreateNode(ctx, client, named("users", "ann", pets(1, 2))), "+users[1 ann <nil>], pets[1] owner:<nil>>1, pets[2] owner:<nil>>1")
		r.expect(sqlgraph.CreateNode(ctx, client, named("users", "bob", friends(1))), "+users[2 bob <nil>], +friends[1 2], +friends[2 1]")

		for _, commits := range [][]string{{"users[1] age:<nil>>30"}, nil} {
			upsert := named("users", "ann")
			upsert.SetField("age", field.TypeInt, 30)
			upsert.OnConflict = []entsql.ConflictOption{entsql.ResolveWithNewValues()}
			r.expect(sqlgraph.CreateNode(ctx, client, upsert), commits...)
			r.equal(upsert.ID.Value, 1)
		}

		one := sqlgraph.NewUpdateSpec("users", []string{"id"}, id())
		one.Node.ID.Value = 1
		one.AddField("age", field.TypeInt, 1)
		one.Edges.Clear = []*sqlgraph.EdgeSpec{pets(2)}
		r.expect(sqlgraph.UpdateNode(ctx, client, one), "users[1] age:30>31, pets[2] owner:1><nil>")

		owners := sqlgraph.NewUpdateSpec("users", []string{"id"}, id())
		owners.SetField("name", field.TypeString, "owner")
		owners.Predicate = func(s *entsql.Selector) {
			sqlgraph.HasNeighbors(s, sqlgraph.NewStep(sqlgraph.From("users", "id"), sqlgraph.To("pets", "id"), sqlgraph.Edge(sqlgraph.O2M, false, "pets", "owner")))
		}
		r.expectRollback("users", func() error { return errOf(sqlgraph.UpdateNodes(ctx, client, owners)) })
		updated, err := sqlgraph.UpdateNodes(ctx, client, owners)
		r.expect(err, "users[1] name:ann>owner")
		r.equal(updated, 1)

		r.equal(sqlgraph.IsUniqueConstraintError(sqlgraph.CreateNode(ctx, client, named("users", "bob"))), true)
		removal := sqlgraph.NewDeleteSpec("users", id())
		removal.Predicate = entsql.FieldEQ("name", "owner")
		deleted, err := sqlgraph.DeleteNodes(ctx, client, removal)
		r.expectInAnyOrder(err, "-users[1 owner 31]", "pets[1] owner:1><nil>", "-friends[1 2]", "-friends[2 1]")
		r.equal(deleted, 1)
	})
}
