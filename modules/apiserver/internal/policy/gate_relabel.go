package policy

import (
	"maps"
	"slices"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// relabel is a change to an object's effective labels that some binding notices.
type relabel struct {
	object   rule.Scope
	old, new map[string]string
	shifts   labelling
}

func (w Write) oldLabels() map[string]string {
	if w.Old == nil {
		return nil
	}
	return w.Old.Labels
}

func (w Write) relabels() bool { return w.New != nil && !maps.Equal(w.oldLabels(), w.New.Labels) }

// notice is a binding that selects one side of a changed label, and the subject it names there.
type notice struct {
	*binding

	named string
	lost  bool // it selected the old value
}

// relabelling finds the changed effective labels of an object and the bindings that select them on it or below it.
func (s *State) relabelling(object rule.Scope, old, now map[string]string) (labelling, []notice) {
	t := s.targetAt(object)
	var shifts labelling
	var notices []notice
	consider := func(key string) {
		change := shift{s.effective(&t, old, key), s.effective(&t, now, key)}
		if change.from == change.to {
			return
		}
		for _, value := range [...]label{change.from, change.to} {
			for _, b := range s.selecting(t.top, key, value) {
				if named := b.subjectFor(value.value, t.org); named != "" && s.overlaps(b, &t, object) {
					if shifts == nil {
						shifts = labelling{}
					}
					shifts[key], notices = change, append(notices, notice{b, named, value == change.from})
				}
			}
		}
	}
	for key := range now {
		consider(key)
	}
	for key := range old {
		if _, kept := now[key]; !kept {
			consider(key)
		}
	}
	return shifts, notices
}

func (s *State) overlaps(b *binding, t *target, object rule.Scope) bool {
	if t.within(b.scope) == rule.Yes {
		return true
	}
	return rule.NodeKind(object.Kind) != tree.Root && new(s.targetAt(b.scope)).within(object) == rule.Yes
}

func (g *gate) judgeRelabel(w Write) error {
	if !w.relabels() {
		return nil
	}
	g.tops = append(g.tops, w.New.top())
	change := relabel{object: w.New.scope(), old: w.oldLabels(), new: w.New.Labels}
	var notices []notice
	change.shifts, notices = g.from.relabelling(change.object, change.old, change.new)
	// The creator of an object may keep it for itself or its Groups.
	mayClaim := w.Old == nil && !slices.ContainsFunc(notices, func(n notice) bool { return n.lost && g.from.role(n.role).has(true) })
	var subjects []string
	for _, n := range notices {
		kind, _, _ := rule.ParseSubject(n.named)
		if !mayClaim || n.named != g.writer.subject && (kind != tree.Group || !slices.Contains(g.writer.subjects, n.named)) {
			subjects = append(subjects, n.named)
		}
	}
	for _, subject := range sortedSet(subjects) {
		c := g.recipient(subject)
		c.tops, c.relabel = []string{w.New.top()}, &change
		if err := g.compare(c); err != nil {
			return err
		}
	}
	return nil
}

// holdsRelabelled proves a region under a relabelling. The object's own labels are known.
// A descendant may have any labels, and may inherit any of the changed ones.
func (p *proof) holdsRelabelled(r *region) bool {
	change := p.relabel
	if r.within(change.object) != rule.Yes {
		return true
	}
	if r.Kind != change.object.Kind.Kind || r.Group != change.object.Kind.Group {
		return p.holdsInheriting(r, labelling{}, slices.Sorted(maps.Keys(change.shifts)))
	}
	labels := labelling{}
	for _, one := range slices.Concat(p.was, p.now, p.writers) {
		if one.key != "" {
			labels[one.key] = shift{p.from.effective(&r.target, change.old, one.key), p.from.effective(&r.target, change.new, one.key)}
		}
	}
	return p.holds(r, labels)
}

func (p *proof) holdsInheriting(r *region, inherited labelling, undecided []string) bool {
	if len(undecided) == 0 {
		return len(inherited) == 0 || p.holds(r, inherited)
	}
	with := maps.Clone(inherited)
	with[undecided[0]] = p.relabel.shifts[undecided[0]]
	return p.holdsInheriting(r, with, undecided[1:]) && p.holdsInheriting(r, inherited, undecided[1:])
}
