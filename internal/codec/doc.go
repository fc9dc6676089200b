// Package codec changes all that users' code supplies on its way to and from a store, most often to encrypt it.
//
// [Attach] wraps the parts of a hub, so the engine above sees clear values and the back end below sees encoded ones.
// Each value is encoded by itself, into a text that names its key (text.go), and stays where the clear value would be.
// The structure around the values stays in clear. So the engine can also run on the hub below the wrappers, where it
// carries encoded values along like any other text. That is how a terminate and a purge do without a key.
//
// A value that cannot be decoded is an [*Error], and never counts as damage: nothing may be repaired, set aside or
// removed for it. A read that is only for a person can ask for placeholders instead; see [WithPlaceholders].
//
// A hub is marked before its first value is encoded (mark.go), and from then on refuses a writer without a codec. A
// crash can leave a mark without any encoded value, but never the reverse.
package codec
