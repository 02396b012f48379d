package token

import "rise.dev/rise/modules/apiserver/internal/policy"

// Caller finds who holds a verified token. It fails unless the subject and the UID name one live, active identity.
func (c *Claims) Caller(state *policy.State) (*policy.Caller, error) {
	return state.Resolve(c.Subject, c.UID, c.parsedCap)
}
