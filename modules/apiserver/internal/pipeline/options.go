package pipeline

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
)

// writeOptions are what a create, a replace and a patch take. A patch's are the widest.
type writeOptions struct {
	metav1.PatchOptions
	// manager is the field manager, named or implied.
	manager string
}

func (c *call) writeOptions() (*writeOptions, error) {
	options := new(writeOptions)
	if err := metav1.Convert_url_Values_To_v1_PatchOptions(&c.Query, &options.PatchOptions, nil); err != nil {
		return nil, badRequest("%v", err)
	}
	options.manager = cmp.Or(options.FieldManager, managerOf(c.UserAgent))
	switch c.Verb {
	case "create":
		return options, invalidOptions("CreateOptions", metav1validation.ValidateCreateOptions(options.forCreate()))
	case "update":
		return options, invalidOptions("UpdateOptions", metav1validation.ValidateUpdateOptions(options.forUpdate()))
	default:
		return options, invalidOptions("PatchOptions", metav1validation.ValidatePatchOptions(&options.PatchOptions, types.PatchType(c.MediaType)))
	}
}

func optionsType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind}
}

func (o *writeOptions) forCreate() *metav1.CreateOptions {
	return &metav1.CreateOptions{TypeMeta: optionsType("CreateOptions"), DryRun: o.DryRun, FieldManager: o.FieldManager, FieldValidation: o.FieldValidation}
}

func (o *writeOptions) forUpdate() *metav1.UpdateOptions {
	return &metav1.UpdateOptions{TypeMeta: optionsType("UpdateOptions"), DryRun: o.DryRun, FieldManager: o.FieldManager, FieldValidation: o.FieldValidation}
}

// managerOf names a client by the product in its User-Agent.
func managerOf(userAgent string) string {
	product, _, _ := strings.Cut(userAgent, "/")
	product = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, product)
	if len(product) > metav1validation.FieldManagerMaxLength {
		product = product[:metav1validation.FieldManagerMaxLength]
		for !utf8.ValidString(product) {
			product = product[:len(product)-1]
		}
	}
	return product
}

// deleteOptions come from the body if there is one, and else from the query.
func (c *call) deleteOptions() (*metav1.DeleteOptions, error) {
	options := new(metav1.DeleteOptions)
	var err error
	if len(c.Body) == 0 {
		err = metav1.Convert_url_Values_To_v1_DeleteOptions(&c.Query, options, nil)
	} else {
		body, _, unreadable := c.bodyAsJSON(new(metav1.DeleteOptions))
		if unreadable != nil {
			return nil, unreadable
		}
		err = json.Unmarshal(body, options)
		// Kubernetes ignores the query here, and so deletes what a client only meant to try.
		if len(options.DryRun) == 0 {
			options.DryRun = c.Query["dryRun"]
		}
	}
	switch {
	case err != nil:
		return nil, badRequest("the DeleteOptions cannot be read: %v", err)
	case options.Kind != "" && options.Kind != "DeleteOptions":
		return nil, badRequest("the body of a delete must be DeleteOptions, not %s", options.Kind)
	}
	options.TypeMeta = optionsType("DeleteOptions")
	return options, invalidOptions("DeleteOptions", metav1validation.ValidateDeleteOptions(options))
}
