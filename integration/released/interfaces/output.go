package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// handlerScript gives each key the outcome that its name says. shop/running
// lasts for as long as the worker does.
const handlerScript = `case $RECONQ_NAME in
  failing) echo no route >&2; exit 1 ;;
  parked) echo bad spec >&2; exit 65 ;;
  running) while kill -0 $PPID; do sleep 1; done ;;
esac`

// commands are run in this order, once the queue has a key in each state. Those that change
// the queue come last. The output of a command is described under its name and its flags' names.
var commands = []string{
	"version",
	"queues",
	"describe jobs",
	"keys jobs",
	"failures jobs",
	"workers",
	"explain jobs shop/running",
	"explain jobs shop/ready",
	"explain jobs shop/parked",
	"hold accounts shop --for=1h --reason=quota",
	"groups accounts",
	"describe accounts",
	"release accounts shop",
	"cancel jobs shop/ready",
	"pause jobs",
	"resume jobs",
	"retry jobs --failing",
	"retry jobs shop/later",
	"drop jobs shop/ready",
	"resync jobs",
	"purge jobs --yes",
}

// describeOutput adds the fields of what reconq prints with -o json.
func describeOutput(ctx context.Context, d description, b *broker) error {
	tail, err := b.background("tail", queueName)
	if err != nil {
		return err
	}
	// The first thing that tail says on standard error is that it is listening.
	if _, err := tail.WaitForLog(ctx, regexp.MustCompile(`.`)); err != nil {
		return err
	}
	if err := fillQueue(ctx, d, b); err != nil {
		return err
	}
	if err := describeStream(ctx, d, "tail", tail, "shop/ready"); err != nil {
		return err
	}
	watch, err := b.background("queues", "--watch")
	if err != nil {
		return err
	}
	if err := describeStream(ctx, d, "queues --watch", watch, queueName); err != nil {
		return err
	}
	if err := describeHistory(ctx, d, b); err != nil {
		return err
	}
	for _, command := range commands {
		if err := describeCommand(ctx, d, b, command); err != nil {
			return err
		}
	}
	for line := range d {
		if strings.HasSuffix(line, ": "+null) && len(d.about(line)) > 1 {
			delete(d, line) // The field was also seen with a value, which tells its type.
		}
	}
	return nil
}

// fillQueue starts a worker, and leaves the queue with a key in each state. The last event is that of shop/ready.
func fillQueue(ctx context.Context, d description, b *broker) error {
	worker, err := b.background("work", queueName, "--concurrency", "2", "--", "sh", "-c", handlerScript)
	if err != nil {
		return err
	}
	for _, step := range []struct {
		command, want string
		reached       func(*pb.Queue) bool
	}{
		{"enqueue jobs shop/done shop/failing shop/parked", "an ack, two nacks and nothing to run", func(q *pb.Queue) bool {
			return q.GetTotals().GetAcks() > 0 && q.GetTotals().GetNacks() == 2 && q.GetKeys().GetReady()+q.GetKeys().GetLeased() == 0
		}},
		{"enqueue jobs shop/running", "a leased key", func(q *pb.Queue) bool { return q.GetKeys().GetLeased() == 1 }},
		{"enqueue jobs shop/later shop/running --delay=1h", "two waiting keys", func(q *pb.Queue) bool { return q.GetKeys().GetWaiting() == 2 }},
		{"enqueue jobs shop/ready", "a key that maxInFlight holds back", func(q *pb.Queue) bool {
			return len(q.GetLimitedBy()) > 0 && q.GetOldestReadyAge().AsDuration() > 0 && q.GetWorkers() == 1
		}},
	} {
		if err := describeCommand(ctx, d, b, step.command); err != nil {
			return err
		}
		if err := b.waitForQueue(ctx, worker, step.want, step.reached); err != nil {
			return err
		}
	}
	return nil
}

// describeHistory waits until the one run of a key has been stored whole, since history is written apart from the runs.
func describeHistory(ctx context.Context, d description, b *broker) error {
	const key = "shop/failing"
	err := b.process.WaitUntil(ctx, func(ctx context.Context) error {
		history, err := b.api.GetKeyHistory(ctx, &pb.GetKeyHistoryRequest{Queue: queueName, Key: key})
		if err == nil && (len(history.GetRuns()) == 0 || history.GetRuns()[0].GetError() == "") {
			return fmt.Errorf("the history of %s lacks its failure: %v", key, history)
		}
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(describeCommand(ctx, d, b, "history jobs "+key), describeCommand(ctx, d, b, "top jobs"))
}

func describeCommand(ctx context.Context, d description, b *broker, command string) error {
	words := strings.Fields(command)
	printed, err := outputOf(ctx, b.reconq, b.arguments(words)...)
	if err != nil {
		return err
	}
	name := words[0]
	for _, word := range words {
		if flag, _, _ := strings.Cut(word, "="); strings.HasPrefix(flag, "--") {
			name += " " + flag
		}
	}
	return describeJSON(d, name, printed)
}

// describeStream describes the whole lines that a running command has printed, once they contain last.
func describeStream(ctx context.Context, d description, name string, command child, last string) error {
	var lines string
	err := command.WaitUntil(ctx, func(context.Context) error {
		printed := command.stdout.String()
		if lines = printed[:strings.LastIndex(printed, "\n")+1]; !strings.Contains(lines, last) {
			return fmt.Errorf("%s has not printed %s", name, last)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return describeJSON(d, name, lines)
}

// describeJSON adds the path and type of each value in a series of JSON documents.
func describeJSON(d description, command, printed string) error {
	for decoder := json.NewDecoder(strings.NewReader(printed)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reconq %s did not print JSON: %w\n%s", command, err, printed)
		}
		describeValue(d, command+" $", document)
	}
}

func describeValue(d description, path string, value any) {
	switch value := value.(type) {
	case object:
		d.add(path, "object")
		for name, field := range value {
			describeValue(d, path+"."+name, field)
		}
	case []any:
		d.add(path, "array")
		for _, element := range value {
			describeValue(d, path+"[]", element)
		}
	case string:
		d.add(path, "string")
	case float64:
		d.add(path, "number")
	case bool:
		d.add(path, "boolean")
	default:
		d.add(path, null)
	}
}
