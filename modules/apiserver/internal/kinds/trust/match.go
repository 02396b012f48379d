package trust

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
)

const (
	// maxCost bounds a condition when it runs, and its estimate when it is written.
	maxCost = 100_000
	// assumedSize is the length that the estimate gives to every list and text.
	assumedSize = 64
)

// MatchesClaims reports whether the claims are from the policy's issuer and have all that it lists.
func (p *Policy) MatchesClaims(claims map[string]any) bool {
	if p.Issuer == "" || claims["iss"] != p.Issuer {
		return false
	}
	for name, pattern := range p.claims {
		if !claimMatches(pattern, claims[name]) {
			return false
		}
	}
	return true
}

// MeetsCondition is false too if the condition fails, as it does on a claim that is missing.
func (p *Policy) MeetsCondition(ctx context.Context, claims map[string]any) bool {
	program, err := p.condition()
	if err != nil {
		return false
	}
	result, _, err := program.ContextEval(ctx, map[string]any{"claims": claims})
	return err == nil && result == types.True
}

// claimMatches takes any one element of a list, and numbers and booleans as they are written.
func claimMatches(pattern string, claim any) bool {
	switch claim := claim.(type) {
	case string:
		return globMatches(pattern, claim)
	case bool, int64:
		return globMatches(pattern, fmt.Sprint(claim))
	case float64:
		return globMatches(pattern, strconv.FormatFloat(claim, 'f', -1, 64))
	case []any:
		return slices.ContainsFunc(claim, func(element any) bool { return claimMatches(pattern, element) })
	default:
		return false
	}
}

// globMatches knows only "*", which unlike a path's also spans slashes.
func globMatches(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if !ok {
			break
		}
		_, text, ok = strings.Cut(text, part)
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable("claims", cel.MapType(cel.StringType, cel.DynType)),
		ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.ExtendedValidations())
})

func compileCondition(source string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(cmp.Or(source, "true"))
	if err := issues.Err(); err != nil {
		return nil, err
	}
	if result := ast.OutputType(); !result.IsAssignableType(cel.BoolType) {
		return nil, errors.New("must give a bool, not " + result.String())
	}
	cost, err := env.EstimateCost(ast, sizes{})
	if err != nil {
		return nil, err
	}
	if cost.Max > maxCost {
		return nil, fmt.Errorf("its estimated cost is %d and the limit is %d; nest fewer loops", cost.Max, maxCost)
	}
	return env.Program(ast, cel.CostLimit(maxCost), cel.InterruptCheckFrequency(100))
}

type sizes struct{}

func (sizes) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: assumedSize}
}

func (sizes) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}
