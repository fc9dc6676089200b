// Package pinned holds hubs that earlier releases have stored, and shows that this one carries them on.
//
// Each folder of testdata has one format version: a SQLite file, a dump of an Azure account, and an
// export of histories. They are never made again, and the orchestrations in code_test.go never change, though
// new ones may be added. A release with a new format adds a folder:
//
//	go test -run TestPinGeneral -pin FOLDER
//
// The folder format1-edges has instances in states that only release 1.0.0 could reach, since its defaults were others.
// The folder format2-limits is from TestPinLimits, and has what waits in named queues and under limits.
// The folder format2-talk is from TestPinTalk, and has requests, streams, progress, a time limit and a next run.
// The folder format2-encrypted is from TestPinEncrypted, and has values of each form under a key.
// The folder format2-schedules is from TestPinSchedules, and has a declared, a paused and a queued schedule.
package pinned
