package sweep

import (
	"strings"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// lanes orders the waiting tasks: one from each Organization in turn, so that none waits behind
// another's backlog. It is a workqueue.Queue, whose caller holds a lock.
type lanes struct {
	waiting map[string][]task
	turns   []string // the lanes that are not empty, next one first
	size    int
}

// lane is the Organization that a task is for. Outside any, each job has a lane.
func (t task) lane() string {
	collection, path, name := t.key.Split()
	if collection == registry.ScopeCollection {
		path = name
	}
	if path == "" {
		return "/" + t.job.name
	}
	organization, _, _ := strings.Cut(path, tree.Separator)
	return organization
}

func (l *lanes) Push(t task) {
	lane := t.lane()
	if len(l.waiting[lane]) == 0 {
		l.turns = append(l.turns, lane)
	}
	l.waiting[lane] = append(l.waiting[lane], t)
	l.size++
}

func (l *lanes) Pop() task {
	lane := l.turns[0]
	next, rest := l.waiting[lane][0], l.waiting[lane][1:]
	l.turns = l.turns[1:]
	if l.waiting[lane] = rest; len(rest) > 0 {
		l.turns = append(l.turns, lane)
	} else {
		delete(l.waiting, lane)
	}
	l.size--
	return next
}

func (l *lanes) Len() int { return l.size }

func (*lanes) Touch(task) {}
