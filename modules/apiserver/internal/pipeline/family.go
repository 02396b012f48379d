package pipeline

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// familyPage is how many items of each member a joint listing holds in memory.
const familyPage = 200

// ServeFamily answers a get or a list of a ResourceFamily, whose group and plural are in Resource.
// It is made of requests for the member kinds, so each is authorized and filtered as its own.
func (p *Pipeline) ServeFamily(ctx context.Context, request *Request) (*Response, error) {
	_, catalog, err := p.Authenticate(ctx, request.Credential)
	if err != nil {
		return nil, err
	}
	var family *v1alpha1.ResourceFamily
	for _, candidate := range catalog.Families() {
		if spec := &candidate.Spec; spec.Group == request.Resource.Group && slices.Contains(spec.ResourceNames(), request.Resource.Resource) {
			family = candidate
		}
	}
	if family == nil {
		return nil, ErrNoRoute
	}
	var members []*registry.Version
	for kind := range catalog.Kinds.All() {
		if kind.Family == family.Name && kind.Preferred() != nil {
			members = append(members, kind.Preferred())
		}
	}
	joint := mixedList(family.Spec.Group, v1alpha1.Version, family.Spec.Family+"List", familyTable(family, members))

	switch len(request.Tree.Segments) - ancestorSegments(cmp.Or(structural.ParentKinds[family.Spec.Parent], tree.AnyScope)) {
	case 1:
		return p.getMember(ctx, request, members, joint)
	case 0, -1, -2, -3:
		return p.listMembers(ctx, request, members, joint)
	default:
		return nil, ErrNoRoute
	}
}

func memberRequest(request *Request, member *registry.Version) *Request {
	own := *request
	own.Resource = member.Kind.Resource().WithVersion(member.Name)
	return &own
}

func (p *Pipeline) getMember(ctx context.Context, request *Request, members []*registry.Version, joint *registry.Version) (*Response, error) {
	segments := request.Tree.Segments
	var refusal error
	refused := 0
	for _, member := range members {
		response, err := p.Serve(ctx, memberRequest(request, member))
		switch {
		case err == nil:
			response.Version = joint
			return response, nil
		case apierrors.IsForbidden(err):
			refusal, refused = cmp.Or(refusal, err), refused+1
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	if refusal != nil && refused == len(members) {
		return nil, refusal
	}
	return nil, apierrors.NewNotFound(request.Resource.GroupResource(), segments[len(segments)-1])
}

func (p *Pipeline) listMembers(ctx context.Context, request *Request, members []*registry.Version, joint *registry.Version) (*Response, error) {
	var listings []*listing
	var refusal error
	for _, member := range members {
		response, err := p.Serve(ctx, memberRequest(request, member))
		switch {
		case apierrors.IsForbidden(err):
			refusal = cmp.Or(refusal, err)
		case err != nil:
			return nil, err
		case response.listing == nil:
			return nil, apierrors.NewMethodNotSupported(request.Resource.GroupResource(), "watch")
		default:
			listings = append(listings, response.listing)
		}
	}
	if len(listings) == 0 && refusal != nil {
		return nil, refusal
	}
	return &Response{Code: http.StatusOK, Version: joint, List: func(emit func([]Item) error) (metav1.ListMeta, error) {
		if len(listings) == 0 {
			return metav1.ListMeta{}, nil
		}
		return mergeListings(listings, emit)
	}}, nil
}

// mergeListings emits the items of all listings in the order of their names, from one snapshot.
func mergeListings(listings []*listing, emit func([]Item) error) (metav1.ListMeta, error) {
	type named struct {
		place string
		item  Item
	}
	last := listings[len(listings)-1]
	from, left := cursor{Revision: last.from.Revision, After: last.from.After}, last.limit
	meta := metav1.ListMeta{ResourceVersion: formatRevision(from.Revision)}
	for {
		size := min(cmp.Or(left, familyPage), familyPage)
		var page []named
		more := false
		for _, l := range listings {
			l.from, l.limit = from, size
			own, err := l.each(func(keys []store.Key, items []Item) error {
				for i, key := range keys {
					_, place, _ := strings.Cut(string(key), "/")
					page = append(page, named{place, items[i]})
				}
				return nil
			})
			if more = more || own.Continue != ""; err != nil {
				return meta, err
			}
		}
		slices.SortFunc(page, func(a, b named) int { return strings.Compare(a.place, b.place) })
		more = more || len(page) > size
		for _, entry := range page[:min(size, len(page))] {
			if err := emit([]Item{entry.item}); err != nil {
				return meta, err
			}
			from.After = entry.place
		}
		switch {
		case !more:
			return meta, nil
		case left == size:
			meta.Continue = from.String()
			return meta, nil
		}
		left = max(left-size, 0)
	}
}

// familyTable prints the name, the kind, the family's columns from each member's own, and the age.
func familyTable(family *v1alpha1.ResourceFamily, members []*registry.Version) registry.Table {
	frame := structural.NewTable([]apiextensionsv1.CustomResourceColumnDefinition{kindColumn, structural.AgeColumn})
	const insertAt = 2
	var shared []metav1.TableColumnDefinition
	for _, column := range family.Spec.Columns {
		shared = append(shared, metav1.TableColumnDefinition{Name: column.Name, Type: column.Type, Priority: column.Priority})
	}
	return registry.Table{Columns: slices.Insert(slices.Clone(frame.Columns), insertAt, shared...), Cells: func(obj *object.Object) ([]any, error) {
		own := members[slices.IndexFunc(members, func(member *registry.Version) bool { return member.Type.Kind == obj.Kind })].Table()
		ownCells, ownErr := own.Cells(obj)
		cells, err := frame.Cells(obj)
		if err = errors.Join(ownErr, err); err != nil {
			return nil, err
		}
		filled := make([]any, len(shared))
		for i, column := range shared {
			if at := slices.IndexFunc(own.Columns, func(c metav1.TableColumnDefinition) bool { return strings.EqualFold(c.Name, column.Name) }); at >= 0 {
				filled[i] = ownCells[at]
			}
		}
		return slices.Insert(cells, insertAt, filled...), nil
	}}
}
