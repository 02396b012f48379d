package login

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/oklog/ulid/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/platform/api/v1alpha1"
)

// accountOf returns the User that a login leads to, and creates one if there is none. Of racing
// logins one gets the UserIdentity's claim; the others store nothing and find its User.
func (f *Flow) accountOf(ctx context.Context, requestID string, who *person) (policy.Account, error) {
	for created := false; ; created = true {
		catalog, err := f.Pipeline.Catalog(ctx)
		if err != nil {
			return policy.Account{}, err
		}
		if account, known := catalog.Policy.Account(who.Login); known || created {
			return account, nil
		}
		if err := f.createUser(ctx, requestID, who); err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return policy.Account{}, err
		}
	}
}

func (f *Flow) createUser(ctx context.Context, requestID string, who *person) error {
	name, profile := "u-"+strings.ToLower(ulid.MustNew(ulid.Now(), rand.Reader).String()), who.profile()
	body, err := json.Marshal(v1alpha1.User{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindUser}, ObjectMeta: metav1.ObjectMeta{Name: name},
		// These many characters fit their fields, however many bytes each takes.
		Spec: v1alpha1.UserSpec{DisplayName: fmt.Sprintf("%.256s", profile.Name), PrimaryEmail: fmt.Sprintf("%.256s", profile.Email)},
	})
	if err != nil {
		return err
	}
	identity, err := object.FromStruct(v1alpha1.UserIdentity{
		ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "login"}, Spec: v1alpha1.UserIdentitySpec{Login: who.Login},
	})
	if err != nil {
		return err
	}
	_, err = f.Pipeline.Serve(ctx, &pipeline.Request{
		ID: requestID, Credential: pipeline.System, UserAgent: "rise", Verb: "create", Resource: v1alpha1.GroupVersion.WithResource("users"), Body: body,
		Companions: []registry.Companion{{Kind: v1alpha1.GroupVersion.WithKind(v1alpha1.KindUserIdentity).GroupKind(), Create: identity}},
	})
	return err
}
