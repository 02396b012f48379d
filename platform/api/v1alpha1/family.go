package v1alpha1

// KindResourceFamily is the kind of a ResourceFamily.
const KindResourceFamily = "ResourceFamily"

// ResourceFamily gives its member kinds one pool of names under each parent, and a joint listing.
type ResourceFamily = Object[ResourceFamilySpec]

// ResourceFamilySpec names a family. A definition joins it with AnnotationFamily.
type ResourceFamilySpec struct {
	Group      string   `json:"group"`
	Family     string   `json:"family"`
	Plural     string   `json:"plural"`
	Singular   string   `json:"singular,omitempty"`
	ShortNames []string `json:"shortNames,omitempty"`
	// Parent is the members' AnnotationParent.
	Parent  string         `json:"parent,omitempty"`
	Columns []FamilyColumn `json:"columns,omitempty"`
}

// ResourceNames lists the names that no kind of the group may take as its plural, singular or short name.
func (s *ResourceFamilySpec) ResourceNames() []string {
	return append([]string{s.Plural, s.Singular}, s.ShortNames...)
}

// FamilyColumn is a column of the joint listing.
type FamilyColumn struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Priority int32  `json:"priority,omitempty"`
}
