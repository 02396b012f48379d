package rule

import (
	"maps"
	"slices"

	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Part is the role that a rule plays in a comparison of a recipient's gain with a writer's rights.
type Part uint16

// The parts. An action is an excess when
//
//	not Blocked and (Gained and not Held, or Lifted and Allowed)
//
// and the writer lacks it: not WriterAllowed, or WriterDenied, or not WriterCap.
// Shared counts as both Gained and WriterAllowed, but covers no other gain.
const (
	Gained  Part = 1 << iota // an Allow that is new
	Shared                   // a new Allow that the writer has on the same terms, in place of Gained
	Held                     // an Allow that applied before
	Lifted                   // a Deny that is gone
	Allowed                  // an Allow that applies afterwards
	Blocked                  // a Deny that applies afterwards
	WriterAllowed
	WriterDenied
	WriterCap

	// Changed are the parts without which there is no gain.
	Changed = Gained | Shared | Lifted
)

// Claim is a rule in its parts.
type Claim struct {
	*Rule
	Parts      Part
	CreateOnly bool   // the claim holds only for creating a main resource
	Key        string // a label whose unknown value would settle whether the rule applies
}

// Budget bounds the work of a proof, in rules looked at.
type Budget struct{ Left int }

// Spend takes from the budget and reports whether it sufficed.
func (b *Budget) Spend(steps int) bool {
	b.Left -= steps
	return b.Left >= 0
}

// Range is the actions that a comparison covers: every verb and subresource on some types of object.
type Range struct {
	Types []Type
	// Name and ViewName are set when the range is one object.
	Name, ViewName string
}

// Excess looks for an action that the recipient gains and the writer lacks, and returns the claims that hold it.
// It tries one action for each class that the claims tell apart. When the budget runs out it reports an excess with no claims.
func Excess(claims []Claim, within Range, budget *Budget) (witness []Claim, found bool) {
	for _, t := range within.Types {
		ofType := narrow(claims, budget, func(c *Claim) bool { return c.hasType(t) })
		for _, subresource := range mentioned(ofType, func(r *Rule) Set { return r.Subresources }, "") {
			ofSubresource := narrow(ofType, budget, func(c *Claim) bool { return c.hasSubresource(subresource) })
			for _, verb := range mentioned(ofSubresource, func(r *Rule) Set { return r.Verbs }, Create) {
				action := Action{Type: t, Verb: verb, Subresource: subresource}
				ofVerb := narrow(ofSubresource, budget, func(c *Claim) bool { return c.hasVerb(verb) && (!c.CreateOnly || action.Creates()) })
				if witness := excessByName(ofVerb, action, within, budget); witness != nil {
					return witness, true
				}
			}
		}
	}
	return nil, budget.Left < 0
}

func excessByName(claims []Claim, action Action, within Range, budget *Budget) []Claim {
	var names [][2]string
	switch {
	case within.Name != "" && action.Creates(): // a create belongs to the parent's range
	case within.Name != "":
		names = append(names, [2]string{within.Name, within.ViewName})
	default:
		for _, name := range mentioned(claims, func(r *Rule) Set { return r.Names }, Fresh) {
			names = append(names, [2]string{name, Fresh})
			if _, last := tree.Split(name); action.View {
				names = append(names, [2]string{last, name})
			}
		}
	}
	for _, name := range names {
		action.Name, action.ViewName = name[0], name[1]
		holding := narrow(claims, budget, func(c *Claim) bool { return c.matchName(&action) == Yes })
		if PartsOf(holding).isExcess() {
			return holding
		}
	}
	return nil
}

// PartsOf gives the parts that any of the claims plays.
func PartsOf(claims []Claim) Part {
	var parts Part
	for i := range claims {
		parts |= claims[i].Parts
	}
	return parts
}

func (p Part) isExcess() bool {
	has := func(part Part) bool { return p&part != 0 }
	gain := has(Gained) && !has(Held) || has(Lifted) && has(Allowed)
	limited := has(WriterDenied) || !has(WriterCap)
	return !has(Blocked) && (gain && (limited || !has(WriterAllowed)) || has(Shared) && !has(Held) && limited)
}

// narrow keeps the claims that pass, or none if those could show no gain.
func narrow(claims []Claim, budget *Budget, keep func(*Claim) bool) []Claim {
	var kept []Claim
	for i := range claims {
		c := &claims[i]
		if !budget.Spend(1 + (len(c.Kinds)+len(c.Plurals.Items)+len(c.Names.Items))/8) {
			return nil
		}
		if keep(c) {
			kept = append(kept, *c)
		}
	}
	if PartsOf(kept)&Changed == 0 {
		return nil
	}
	return kept
}

// mentioned lists the values that the claims name in one dimension, with extra and Fresh.
func mentioned(claims []Claim, dimension func(*Rule) Set, extra string) []string {
	if len(claims) == 0 {
		return nil
	}
	values := []string{extra, Fresh}
	for i := range claims {
		values = append(values, dimension(claims[i].Rule).Items...)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// Catalog finds the served type that has a kind or a plural; the other argument is empty.
type Catalog func(group, kind, plural string) (Type, bool)

// Types lists one type for each class that the claims tell apart, served or not.
func Types(claims []Claim, served Catalog, budget *Budget) []Type {
	groups := map[string]bool{Fresh: true}
	for i := range claims {
		for _, group := range claims[i].APIGroups() {
			groups[group] = true
		}
	}
	delete(groups, v1alpha1.Wildcard)
	var types []Type
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		if budget.Spend(len(claims)) {
			types = append(types, typesIn(group, claims, served, budget)...)
		}
	}
	return types
}

func typesIn(group string, claims []Claim, served Catalog, budget *Budget) []Type {
	kinds, plurals, gained := map[string]bool{Fresh: true}, map[string]bool{Fresh: true}, map[string]bool{}
	for _, claim := range claims {
		for _, kind := range claim.Kinds {
			if kind.Group == group && kind.Kind != v1alpha1.Wildcard {
				kinds[kind.Kind] = true
			}
		}
		for _, plural := range claim.Plurals.Items {
			if claim.Groups.Has(group) && (group != "" || plural != NamespacesPlural) {
				plurals[plural] = true
				gained[plural] = gained[plural] || claim.Parts&(Gained|Shared) != 0
			}
		}
		budget.Spend(len(claim.Kinds) + len(claim.Plurals.Items))
	}
	var types []Type
	var unknown []string
	for _, plural := range slices.Sorted(maps.Keys(plurals)) {
		if t, ok := served(group, "", plural); !ok {
			unknown = append(unknown, plural)
		} else if !kinds[t.Kind] {
			types = append(types, t)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		t, isServed := served(group, kind, "")
		if isServed {
			types = append(types, t)
		}
		if !budget.Spend(len(unknown)) {
			break
		}
		for _, plural := range unknown {
			if !isServed || gained[plural] { // a granted plural that is unknown may turn out to be any kind of its group
				types = append(types, Type{Group: group, Kind: kind, Plural: plural})
			}
		}
	}
	return types
}
