# Forwards to Task, which it builds first; Taskfile.yml has the steps. Pass arguments in ARGS:
#   make test ARGS=-race
TASKS := help build test e2e lint fmt generate check-generated bench conformance

.DEFAULT_GOAL := help
.PHONY: run $(TASKS)

$(TASKS): bin/task
	@bin/task $@ -- $(ARGS)

# Rise runs directly under make, because Task would not pass a SIGTERM on.
run: export RISE_DATA_DIR ?= .rise
run: bin/task
	@bin/task build
	@exec bin/rise serve $(ARGS)

bin/task: tools/go.mod
	@echo "Building Task. A first build of everything takes a few minutes."
	go build -C tools -o ../bin/ github.com/go-task/task/v3/cmd/task
	@touch $@
