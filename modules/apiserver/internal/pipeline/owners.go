package pipeline

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
)

const afterAdmission = " after mutating admission happens"

// dropRepeatedOwners keeps one of each set of equal owner references, and warns in Kubernetes' words.
func (c *call) dropRepeatedOwners(obj *object.Object, when string) {
	if len(obj.OwnerReferences) < 2 {
		return
	}
	var repeated []string
	seen := make(map[string]bool, len(obj.OwnerReferences))
	obj.OwnerReferences = slices.DeleteFunc(slices.Clone(obj.OwnerReferences), func(owner metav1.OwnerReference) bool {
		text := owner.String()
		if seen[text] {
			repeated = append(repeated, string(owner.UID))
			return true
		}
		seen[text] = true
		return false
	})
	if len(repeated) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf(".metadata.ownerReferences contains duplicate entries%s; API server dedups owner references in 1.20+, "+
			"and may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) observed: %s", when, strings.Join(repeated, ", ")))
	}
}
