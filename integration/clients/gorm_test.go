package clients

import (
	"errors"
	"testing"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
)

type Author struct {
	ID        uint
	Name      string `gorm:"size:20;uniqueIndex"`
	Score     int
	DeletedAt gorm.DeletedAt
	Books     []Book `gorm:"constraint:OnDelete:CASCADE"`
	Tags      []Tag  `gorm:"many2many:author_tags"`
}

type Book struct {
	ID       uint
	AuthorID *uint
	Title    string
}

type Tag struct {
	Label string `gorm:"primaryKey;size:20"`
}

// RatedTag is Tag after a migration.
type RatedTag struct {
	Label  string `gorm:"primaryKey;size:20"`
	Rating int    `gorm:"default:3"`
}

func (RatedTag) TableName() string { return "tags" }

func eachGORM(t *testing.T, test func(*rig, *gorm.DB)) {
	for name, prepares := range map[string]bool{"direct": false, "PrepareStmt": true} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(_ *testing.T, r *rig) {
				db, err := gorm.Open(gormmysql.New(gormmysql.Config{DriverName: "lockstep", DSN: r.dsn}), &gorm.Config{PrepareStmt: prepares, Logger: logger.Discard})
				r.check(err)
				pool, err := db.DB()
				r.check(err)
				r.watch(pool)
				r.expect(db.AutoMigrate(&Author{}, &Book{}, &Tag{}))
				test(r, db)
			})
		})
	}
}

func TestGORMWrites(t *testing.T) {
	eachGORM(t, func(r *rig, db *gorm.DB) {
		ann := Author{Name: "ann"}
		r.expect(db.Create(&ann).Error, "+authors[1 ann 0 <nil>]")
		ann.Score = 5
		r.expect(db.Save(&ann).Error, "authors[1] score:0>5")
		r.expect(db.Save(&ann).Error) // an UPDATE that changes nothing, and then an upsert
		r.expect(db.Save(&Author{ID: 2, Name: "bob"}).Error, "+authors[2 bob 0 <nil>]")

		batch := []Author{{Name: "c"}, {Name: "d"}, {Name: "e"}}
		r.expect(db.CreateInBatches(&batch, 2).Error, "+authors[3 c 0 <nil>], +authors[4 d 0 <nil>], +authors[5 e 0 <nil>]")
		r.equal([]uint{ann.ID, batch[0].ID, batch[1].ID, batch[2].ID}, []uint{1, 3, 4, 5})
		raised := db.Model(&Author{}).Where("score = ?", 0).Order("id DESC").Limit(2).Update("score", gorm.Expr("score + ?", 1))
		r.expect(raised.Error, "authors[5] score:0>1, authors[4] score:0>1")
		r.equal(raised.RowsAffected, 2)

		r.expect(db.Clauses(clause.OnConflict{DoNothing: true}).Create(&Author{ID: 1, Name: "other"}).Error)
		r.expectInAnyOrder(db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&[]Author{{ID: 9, Name: "new"}, {ID: 2, Name: "bobby"}}).Error,
			"+authors[9 new 0 <nil>]", "authors[2] name:bob>bobby")
		byName := Author{Name: "c", Score: 7}
		r.expect(db.Clauses(clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"score"})}).Create(&byName).Error, "authors[3] score:0>7")
		r.equal(byName.ID, 3)

		r.expect(db.Delete(&ann).Error, "authors[1] deleted_at:<nil>>TIME")
		r.expect(db.Unscoped().Delete(&ann).Error, "-authors[1 ann 5 TIME]")
		r.expectRollback("authors", func() error { return db.Create(&Author{Name: "lost"}).Error })
	})
}

func TestGORMAssociations(t *testing.T) {
	eachGORM(t, func(r *rig, db *gorm.DB) {
		ann := Author{Name: "ann", Books: []Book{{Title: "one"}, {Title: "two"}}, Tags: []Tag{{"x"}}}
		r.expect(db.Create(&ann).Error, "+authors[1 ann 0 <nil>], +books[1 1 one], +books[2 1 two], +tags[x], +author_tags[1 x]")
		ann.Books[1].Title = "second"
		r.expect(db.Session(&gorm.Session{FullSaveAssociations: true}).Save(&ann).Error, "books[2] title:two>second")
		r.expect(db.Model(&ann).Association("Tags").Replace(&Tag{"y"}), "+tags[y], +author_tags[1 y]", "-author_tags[1 x]")
		r.expect(db.Model(&ann).Association("Books").Delete(&Book{ID: 1}), "books[1] author_id:1><nil>")
		r.expect(db.Unscoped().Select("Tags").Delete(&ann).Error, "-author_tags[1 y], -authors[1 ann 0 <nil>], -books[2 1 second]")

		r.expect(db.AutoMigrate(&RatedTag{}))
		r.expect(db.Create(&Tag{"z"}).Error, "+tags[z 3]")
	})
}

func TestGORMNestedTransactions(t *testing.T) {
	eachGORM(t, func(r *rig, db *gorm.DB) {
		abandoned := errors.New("abandoned")
		create := func(label string, outcome error) func(*gorm.DB) error {
			return func(tx *gorm.DB) error { return errors.Join(tx.Create(&Tag{label}).Error, outcome) }
		}
		r.expect(db.Transaction(func(tx *gorm.DB) error {
			r.check(tx.Create(&Tag{"outer"}).Error)
			r.equal(tx.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Transaction(create("innermost", nil)), abandoned)
			}), abandoned)
			r.equal(tx.Transaction(create("outer", nil)) != nil, true) // a duplicate
			return tx.Transaction(create("inner", nil))
		}), "+tags[outer], +tags[inner]")
		r.equal(db.Transaction(create("never", abandoned)), abandoned)
		r.expect(nil)
	})
}
