package token

import "rise.dev/rise/modules/apiserver/internal/policy"

// Caller finds who holds a verified token. It fails unless the subject and the UID name one live, active identity.
func (c *Claims) Caller(state *policy.State) (*policy.Caller, error) {
	return state.Resolve(c.Subject, c.UID, c.parsedCap)
}

// AsActor is the holder, as a token that it has minted records it.
func (c *Claims) AsActor() *Actor { return &Actor{Subject: c.Subject, UID: c.UID, Actor: c.Actor} }

// Length counts the delegators of a chain, which may be nil.
func (a *Actor) Length() (length int) {
	for ; a != nil; a = a.Actor {
		length++
	}
	return length
}
