package login

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Origins are the sites whose pages may use a browser's session, spelt as browsers send them.
type Origins []string

// ParseOrigins reads URLs that are only a scheme and a host.
func ParseOrigins(urls ...string) (origins Origins, err error) {
	defaultPorts := map[string]string{"https": ":443", "http": ":80"}
	for _, text := range urls {
		origin := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(text), "/"))
		parsed, err := url.Parse(origin)
		if err != nil || defaultPorts[parsed.Scheme] == "" || parsed.Hostname() == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("%q is not of the form https://host or https://host:port", text)
		}
		origins = append(origins, strings.TrimSuffix(origin, defaultPorts[parsed.Scheme]))
	}
	return origins, nil
}

// Allow reports whether an origin is exactly one of them.
func (o Origins) Allow(origin string) bool { return slices.Contains(o, origin) }
