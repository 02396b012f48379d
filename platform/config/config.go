// Package config gives every flag of a command an environment variable and a key in a YAML file.
//
// The flag --data-dir is also the variable RISE_DATA_DIR and the key data-dir. A flag beats a
// variable, which beats the file, which beats the default.
package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const fileFlag = "config"

// Bind adds --config to cmd, and takes its PreRunE to fill in the flags that the command line
// leaves out. Call it after defining the flags.
func Bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	path := flags.String(fileFlag, "", "YAML `file` whose keys are the names of these flags")
	var bound []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Usage += " [$" + variable(flag) + "]"
		bound = append(bound, flag)
	})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if err := applyEnvironment(bound); err != nil || *path == "" {
			return err
		}
		if err := applyFile(bound, *path); err != nil {
			return fmt.Errorf("config file %s: %w", *path, err)
		}
		return nil
	}
}

func variable(flag *pflag.Flag) string {
	return "RISE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

func applyEnvironment(flags []*pflag.Flag) error {
	var errs []error
	for _, flag := range flags {
		if value := os.Getenv(variable(flag)); value != "" {
			if err := fill(flag, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable(flag), err))
			}
		}
	}
	return errors.Join(errs...)
}

// fill sets a flag that no stronger source has set. Errors leave out the value, which may be a secret.
func fill(flag *pflag.Flag, values ...string) error {
	if flag.Changed {
		return nil
	}
	flag.Changed = true
	for _, value := range values {
		if err := flag.Value.Set(value); err != nil {
			return err
		}
	}
	return nil
}
