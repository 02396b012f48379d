package policy

import (
	"errors"
	"fmt"

	"sigs.k8s.io/json"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/policy/validate"
	"rise.dev/rise/platform/api/v1alpha1"
)

// MaxCapBytes bounds authorization_details, so that a token fits in a header.
const MaxCapBytes = 8 << 10

// Cap limits what a token may do. Nil is no limit.
type Cap struct {
	details []v1alpha1.AuthorizationDetail
	entries []capEntry
}

type capEntry struct {
	scope rule.Scope
	rules []rule.Rule
}

// ParseCap reads the JSON of authorization_details. No bytes at all means no cap; null or an empty list is an error.
func ParseCap(data []byte) (*Cap, error) {
	if len(data) == 0 {
		return nil, nil //nolint:nilnil // a nil cap is the uncapped token
	}
	if len(data) > MaxCapBytes {
		return nil, fmt.Errorf("authorization_details is longer than %d bytes", MaxCapBytes)
	}
	parsed := &Cap{}
	// An ignored field, such as a misspelt "names", would widen the cap.
	strict, err := json.UnmarshalStrict(data, &parsed.details)
	if err = errors.Join(append(strict, err)...); err != nil {
		return nil, fmt.Errorf("authorization_details: %w", err)
	}
	if errs := validate.Cap(parsed.details); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	for _, detail := range parsed.details {
		var entry capEntry
		entry.scope, _ = rule.ParseScope(detail.Scope)
		for _, permission := range detail.Permissions {
			rules, _ := rule.Compile(v1alpha1.Statement{Effect: v1alpha1.Allow, Permission: permission})
			entry.rules = append(entry.rules, rules...)
		}
		parsed.entries = append(parsed.entries, entry)
	}
	return parsed, nil
}

// Details returns the cap as it goes into a token.
func (c *Cap) Details() []v1alpha1.AuthorizationDetail {
	if c == nil {
		return nil
	}
	return c.details
}

func (c *Cap) permits(t *target) rule.Truth {
	if c == nil {
		return rule.Yes
	}
	permitted := rule.No
	for _, entry := range c.entries {
		within := t.within(entry.scope)
		for i := range entry.rules {
			permitted = max(permitted, min(within, entry.rules[i].Match(&t.Action)))
		}
	}
	return permitted
}

func (c *Cap) tops() []string {
	if c == nil {
		return nil
	}
	var tops []string
	for _, entry := range c.entries {
		if !entry.scope.IsAll() {
			tops = append(tops, entry.scope.Top())
		}
	}
	return tops
}
