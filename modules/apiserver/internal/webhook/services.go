package webhook

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

type service struct {
	namespace, name string
	// port is zero in an entry that stands for every port.
	port int32
}

// Services gives the addresses of the Kubernetes Services that webhook configurations name.
type Services struct{ addresses map[service]string }

// ParseServices reads entries of the form NAMESPACE/NAME[:PORT]=HOST:PORT.
func ParseServices(entries []string) (Services, error) {
	addresses := map[service]string{}
	for _, entry := range entries {
		from, address, _ := strings.Cut(entry, "=")
		address = strings.TrimSpace(address)
		key, ok := parseService(strings.TrimSpace(from))
		if !ok || !isAddress(address) {
			return Services{}, fmt.Errorf("%q is not of the form NAMESPACE/NAME[:PORT]=HOST:PORT", entry)
		}
		if earlier, repeated := addresses[key]; repeated && earlier != address {
			return Services{}, fmt.Errorf("%q gives a second address to a service that is at %s", entry, earlier)
		}
		addresses[key] = address
	}
	return Services{addresses}, nil
}

func parseService(text string) (key service, ok bool) {
	text, port, hasPort := strings.Cut(text, ":")
	key.namespace, key.name, _ = strings.Cut(text, "/")
	key.port = parsePort(port)
	return key, len(validation.IsDNS1123Label(key.namespace))+len(validation.IsDNS1123Label(key.name)) == 0 && hasPort == (key.port != 0)
}

func isAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	parsed, urlErr := url.Parse("https://" + address)
	return err == nil && urlErr == nil && parsed.Host == address && host != "" && parsePort(port) != 0
}

// parsePort returns zero for what is not a port.
func parsePort(text string) int32 {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(port)
}

// ResolveEndpoint never falls back on DNS, where NAME.NAMESPACE.svc could be anybody's.
func (s Services) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	address := cmp.Or(s.addresses[service{namespace, name, port}], s.addresses[service{namespace, name, 0}])
	if address == "" {
		return nil, fmt.Errorf("service %s/%s has no address: start Rise with --webhook-service %[1]s/%[2]s:%d=HOST:PORT, or use clientConfig.url",
			namespace, name, port)
	}
	return &url.URL{Scheme: "https", Host: address}, nil
}
