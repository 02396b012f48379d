package policy

import (
	"maps"
	"slices"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// proof shows that one recipient gains nothing under one top that the writer lacks.
//
// It goes region by region. Labels start unknown and count against the writer; only when
// that yields an excess is one label split into its possible values, and each tried in turn.
type proof struct {
	*gate
	*comparison

	was, now, writers []*grant
}

// shift is a label's value before and after the write.
type shift struct{ from, to label }

// labelling holds the labels whose value a branch of the proof has fixed.
type labelling map[string]shift

func (p *proof) holdsUnder(top, org string) bool {
	if !p.prepare() {
		return p.budget.Left >= 0
	}
	var scopes []rule.Scope
	for _, one := range slices.Concat(p.was, p.now, p.writers) {
		scopes = append(scopes, one.scope)
	}
	if p.writer.cap != nil {
		for _, entry := range p.writer.cap.entries {
			scopes = append(scopes, entry.scope)
		}
	}
	if p.relabel != nil {
		scopes = append(scopes, p.relabel.object)
	}
	for _, r := range p.from.regions(top, org, scopes) {
		if p.relabel == nil && !p.holds(&r, labelling{}) || p.relabel != nil && !p.holdsRelabelled(&r) {
			return false
		}
	}
	return true
}

// prepare marks what differs between the three parties, and reports whether the recipient may gain at all.
func (p *proof) prepare() bool {
	was, now, writers := byTerms(p.was), byTerms(p.now), byTerms(p.writers)
	for _, one := range slices.Concat(p.was, p.writers) {
		one.unshared = now.lack(one, p.budget)
	}
	for _, one := range p.now {
		one.unshared, one.writerLacks = was.lack(one, p.budget), writers.lack(one, p.budget)
	}
	mayGain := p.relabel != nil
	for _, old := range p.was {
		for i := range old.rules {
			mayGain = mayGain || old.rules[i].Deny && !old.exempt && old.unshared[i]
		}
		if len(now[old.terms]) > 0 || !p.budget.Spend(len(p.now)) {
			continue
		}
		for _, restored := range p.now {
			if old.overrides(&restored.terms) {
				restored.unshared = slices.Repeat([]bool{true}, len(restored.rules))
			}
		}
	}
	for _, one := range p.now {
		for i := range one.rules {
			mayGain = mayGain || !one.rules[i].Deny && one.unshared[i]
		}
	}
	return mayGain
}

func (p *proof) holds(r *region, labels labelling) bool {
	if !p.budget.Spend(costOfStep) {
		return false
	}
	claims := p.claims(r, labels)
	if rule.PartsOf(claims)&rule.Changed == 0 {
		return p.budget.Left >= 0
	}
	witness, found := rule.Excess(claims, p.from.actions(r, claims, p.budget), p.budget)
	if !found {
		return true
	}
	key := keyToSplit(witness)
	if key == "" {
		return false
	}
	for _, value := range p.valuesOf(key) {
		narrower := maps.Clone(labels)
		narrower[key] = shift{value, value}
		if !p.holds(r, narrower) {
			return false
		}
	}
	return true
}

// keyToSplit picks an unknown label that bears on an excess, first one on which the excess itself hangs.
func keyToSplit(witness []rule.Claim) string {
	for _, parts := range []rule.Part{rule.Gained | rule.Lifted, rule.WriterDenied, rule.Shared, 0} {
		for _, claim := range witness {
			if claim.Key != "" && (parts == 0 || claim.Parts&parts != 0) {
				return claim.Key
			}
		}
	}
	return ""
}

// valuesOf lists one value of a label for each class that the selectors tell apart.
func (p *proof) valuesOf(key string) []label {
	values := []label{{}}
	for _, one := range slices.Concat(p.was, p.now, p.writers) {
		value := label{one.value, true}
		if one.anyValue {
			value.value = rule.Fresh
		}
		if one.key == key && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// party is one of the three sets of grants, with the labels as it sees them.
type party struct {
	grants []*grant
	value  func(key string) (value label, known bool)
	// parts gives the parts that a grant's rule plays if it surely applies, and if it only may.
	// shifted says that the write changes the label that the grant selects.
	parts func(one *grant, index int, shifted bool) (sure, possible rule.Part)
}

func (y *party) selects(one *grant) rule.Truth {
	if one.key == "" {
		return rule.Yes
	}
	value, known := y.value(one.key)
	if !known {
		return rule.Maybe
	}
	return rule.Is(value.present && (one.anyValue || one.value == value.value))
}

func (p *proof) partsBefore(one *grant, index int, shifted bool) (sure, possible rule.Part) {
	switch {
	case !one.rules[index].Deny:
		return rule.Held, 0
	case !one.unshared[index] && !shifted || p.platformDeniesOnly && one.orgTier:
		return 0, 0
	case p.open:
		return rule.Lifted | rule.Allowed, rule.Lifted | rule.Allowed
	default:
		return rule.Lifted, rule.Lifted
	}
}

func (p *proof) partsAfter(one *grant, index int, shifted bool) (sure, possible rule.Part) {
	parts := rule.Allowed
	switch overridable := one.scope.IsAll() && !one.rbac; {
	case one.rules[index].Deny:
		return rule.Blocked, 0
	case !one.unshared[index] && !shifted || p.platformDeniesOnly:
	case one.writerLacks[index] || shifted || overridable:
		parts |= rule.Gained
	default:
		parts |= rule.Shared
	}
	return parts, parts
}

func partsOfWriter(one *grant, index int, shifted bool) (sure, possible rule.Part) {
	switch {
	case !one.rules[index].Deny:
		return rule.WriterAllowed, 0
	case one.unshared[index] || shifted:
		return rule.WriterDenied, rule.WriterDenied
	default: // where it stops the writer, it stops the recipient
		return 0, 0
	}
}

func (p *proof) claims(r *region, labels labelling) []rule.Claim {
	old := func(key string) (label, bool) { s, ok := labels[key]; return s.from, ok }
	claims := p.claimsOf(nil, r, labels, &party{p.was, old, p.partsBefore})
	claims = p.claimsOf(claims, r, labels, &party{p.now, func(key string) (label, bool) { s, ok := labels[key]; return s.to, ok }, p.partsAfter})
	claims = p.claimsOf(claims, r, labels, &party{p.writers, func(key string) (label, bool) {
		// No object overrides its Organization's value of such a label, so the writer can rely on it.
		if v1alpha1.IsOrganizationLabel(key) && r.org != rule.Fresh {
			return p.writer.state.inherited(new(childrenOf(tree.Organization, r.org, r.org).target), key), true
		}
		return old(key)
	}, partsOfWriter})
	entries := []capEntry{{rules: []rule.Rule{rule.Everything(false)}}}
	if p.writer.cap != nil {
		entries = p.writer.cap.entries
	}
	for _, entry := range entries {
		for i := range entry.rules {
			if r.within(entry.scope) == rule.Yes {
				claims = append(claims, rule.Claim{Rule: &entry.rules[i], Parts: rule.WriterCap})
			}
		}
	}
	return claims
}

func (p *proof) claimsOf(claims []rule.Claim, r *region, labels labelling, y *party) []rule.Claim {
	for _, one := range y.grants {
		reached, reachedInView := r.reachedBy(&one.terms, false) == rule.Yes, r.reachedBy(&one.terms, true) == rule.Yes
		if !p.budget.Spend(1) || !reached && !reachedInView {
			continue
		}
		selected := y.selects(one)
		allowing := min(selected, p.overriddenIn(r, y, one).Not())
		shifted := labels[one.key].from != labels[one.key].to
		p.budget.Spend(len(one.rules))
		for i := range one.rules {
			claim, applies := rule.Claim{Rule: &one.rules[i]}, allowing
			if claim.View && !reachedInView || !claim.View && !reached || claim.Deny && one.exempt {
				continue
			}
			if claim.Deny {
				applies = selected
			}
			sure, possible := y.parts(one, i, shifted)
			switch applies {
			case rule.Yes:
				claim.Parts = sure
			case rule.Maybe:
				claim.Parts, claim.Key = possible, one.key
			case rule.No:
				// Whatever an object inherits, its creator may submit the label that this Deny selects.
				if !claim.Deny || !one.unshared[i] || v1alpha1.IsOrganizationLabel(one.key) && r.org != "" {
					continue
				}
				claim.Parts, claim.CreateOnly = possible, true
			}
			claims = append(claims, claim)
		}
	}
	return claims
}

func (p *proof) overriddenIn(r *region, y *party, wide *grant) rule.Truth {
	overridden := rule.No
	if wide.scope.IsAll() && !wide.rbac && p.budget.Spend(len(y.grants)/4) {
		for _, one := range y.grants {
			if one.overrides(&wide.terms) {
				overridden = max(overridden, min(r.within(one.scope), y.selects(one)))
			}
		}
	}
	return overridden
}
