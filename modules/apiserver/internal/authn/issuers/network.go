package issuers

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
)

// notPublic are the ranges that pass for global unicast but are not the Internet, or that embed an IPv4 address.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b::/32"), netip.MustParsePrefix("2001::/32"),
	netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("fec0::/10"),
}

func reachable(address netip.Addr, private []netip.Prefix) bool {
	address = address.Unmap().WithZone("")
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(address) }
	return address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(notPublic, holds) || slices.ContainsFunc(private, holds)
}

// newClient checks the address that is really dialled, which no DNS answer can get around. A proxy would hide it, so none is used.
func newClient(roots *x509.CertPool, private []netip.Prefix) *http.Client {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if parsed, err := netip.ParseAddrPort(address); err != nil || !reachable(parsed.Addr(), private) {
			return fmt.Errorf("%s is not a public address, and --trust-private-network does not cover it", address)
		}
		return nil
	}}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: dialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			DisableKeepAlives: true, MaxResponseHeaderBytes: maxDocumentBytes,
		},
	}
}
