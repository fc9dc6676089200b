// Package postgres keeps hubs in a PostgreSQL database, version 15 or later. Workers and clients on any number of
// machines can share a hub.
//
//	hub, err := taskhub.Open(ctx, postgres.URL("postgres://shop@db.example.com/shop"), nil)
//
// A hub has a schema of its own, so it can stand beside your tables, and share their transactions. With [Tx], a start,
// an event or a signal commits together with your own writes. With [Register], an activity's writes commit together
// with its result, and so happen exactly once.
//
// An episode's history, status and messages change in one transaction, so a crash leaves all of them or none. A commit
// is acknowledged only once the server has made it durable. A failover keeps it only if the standby was synchronous.
// The server's clock times everything, so the clocks of the workers need not agree.
//
// Processes wake each other with LISTEN and NOTIFY, and poll in case a notification is lost.
package postgres
