package history

// Origin is the instance that another was made from, under a new ID: by a restart, or as the copy of a reset.
//
//json:label stored/origin
type Origin struct {
	InstanceID  string `json:"instanceId"`
	Incarnation string `json:"incarnation,omitzero"`
	// Copied says that a reset has made the new instance, and not a restart.
	Copied bool `json:"copied,omitzero"`
}
