// Package clients tests the driver under GORM, sqlx, ent and bun, and with the
// statements that sqlc generates. It has no API. docs/clients.md gives the wiring.
package clients
