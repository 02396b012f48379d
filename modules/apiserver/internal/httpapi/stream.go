package httpapi

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/labstack/echo/v4"
)

const (
	// spillBytes is how much of a response is held back. A smaller one gets a length and is never
	// compressed, and an error before that point still gets its proper status.
	spillBytes = 128 << 10
	// stallTimeout is how long a client may take over one write before its stream is broken off.
	stallTimeout = 30 * time.Second
)

var (
	buffers     = sync.Pool{New: func() any { return new([]byte) }}
	compressors = sync.Pool{New: func() any {
		compressor, _ := gzip.NewWriterLevel(io.Discard, gzip.BestSpeed) // the level is valid
		return compressor
	}}
)

// stream writes one response body. Callers append to buffer.
type stream struct {
	buffer []byte

	response     *echo.Response
	code         int
	compressible bool
	compressor   *gzip.Writer
	stall        *time.Timer
}

func newStream(c echo.Context, code int, contentType string) *stream {
	c.Response().Header().Set(echo.HeaderContentType, contentType)
	s := &stream{response: c.Response(), code: code, compressible: acceptsGzip(c.Request().Header.Get(echo.HeaderAcceptEncoding))}
	s.takeBuffer()
	return s
}

func acceptsGzip(header string) bool {
	for coding := range strings.SplitSeq(header, ",") {
		if strings.TrimSpace(coding) == "gzip" {
			return true
		}
	}
	return false
}

func (s *stream) takeBuffer() {
	pooled, _ := buffers.Get().(*[]byte)
	s.buffer = (*pooled)[:0]
}

func (s *stream) release() {
	if buffer := s.buffer; cap(buffer) > 0 && cap(buffer) <= 4*spillBytes {
		buffers.Put(&buffer)
	}
	s.buffer = nil
	if s.compressor != nil {
		s.compressor.Reset(io.Discard)
		compressors.Put(s.compressor)
		s.compressor = nil
	}
}

// guarded runs a write that a client which does not read would otherwise block for ever.
func (s *stream) guarded(write func() error) error {
	if s.stall == nil {
		// Moving the connection's deadline for every write costs far more than this timer does.
		control := http.NewResponseController(s.response.Writer)
		s.stall = time.AfterFunc(stallTimeout, func() { _ = control.SetWriteDeadline(time.Now()) })
	}
	s.stall.Reset(stallTimeout)
	defer s.stall.Stop()
	return write()
}

func (s *stream) write() error {
	if !s.response.Committed {
		if s.compressible {
			s.response.Header().Set(echo.HeaderContentEncoding, "gzip")
			s.response.Header().Add(echo.HeaderVary, echo.HeaderAcceptEncoding)
			s.compressor, _ = compressors.Get().(*gzip.Writer)
			s.compressor.Reset(s.response)
		}
		s.response.WriteHeader(s.code)
	}
	var to io.Writer = s.response
	if s.compressor != nil {
		to = s.compressor
	}
	_, err := to.Write(s.buffer)
	s.buffer = s.buffer[:0]
	return err
}

// spill sends the buffer if it has grown large.
func (s *stream) spill() error {
	if len(s.buffer) < spillBytes {
		return nil
	}
	return s.guarded(s.write)
}

// flush gets everything to the client now. An idle watch then holds no buffer.
func (s *stream) flush() error {
	defer s.release()
	return s.guarded(func() error {
		if err := s.write(); err != nil {
			return err
		}
		return http.NewResponseController(s.response.Writer).Flush()
	})
}

// finish sends the rest.
func (s *stream) finish() error {
	if !s.response.Committed && len(s.buffer) < spillBytes {
		s.compressible = false
		s.response.Header().Set(echo.HeaderContentLength, strconv.Itoa(len(s.buffer)))
	}
	return s.guarded(func() error {
		if err := s.write(); err != nil || s.compressor == nil {
			return err
		}
		return s.compressor.Close()
	})
}
