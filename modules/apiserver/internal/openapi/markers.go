package openapi

// markedOtherwise lists the fields whose +optional or +required marker in k8s.io/api contradicts
// their JSON tag. Markers are comments, which reflection cannot see.
var markedOtherwise = map[string][]string{
	"admissionregistration.v1.ValidatingAdmissionPolicyBinding":     {"spec"},
	"admissionregistration.v1.ValidatingAdmissionPolicyBindingSpec": {"policyName", "validationActions"},
	"authentication.v1.TokenRequest":                                {"spec"},
	"authentication.v1.TokenRequestSpec":                            {"audiences", "expirationSeconds", "boundObjectRef"},
	"authentication.v1.TokenRequestStatus":                          {"token", "expirationTimestamp"},
	"authentication.v1.TokenReviewSpec":                             {"token"},
	"core.v1.Event":                                                 {"reportingComponent", "reportingInstance"},
	"events.v1.Event":                                               {"metadata"},
	"rbac.v1.ClusterRole":                                           {"rules"},
	"rbac.v1.Role":                                                  {"rules"},
	"rbac.v1.RoleRef":                                               {"apiGroup"},
}
