import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import fc from 'fast-check';
import { readCommandLine } from '../../../plugin/cli/command-line.js';
import { complete } from '../../../plugin/cli/complete.js';
import { helpFor } from '../../../plugin/cli/help.js';
import { COMMANDS } from '../../../plugin/commands/index.js';
import { list } from '../../../plugin/commands/inspect/list.js';
import type { Streams } from '../../../plugin/output/streams.js';
import { InputError } from '../../../shared/text/input-error.js';

function read(line: string | string[]) {
  const request = readCommandLine(COMMANDS, typeof line === 'string' ? line.split(' ') : line);
  if (request.kind !== 'run') throw new Error('expected a command, not help');
  return request;
}

const awkward = fc.oneof(
  fc.string(),
  fc.constantFrom('', '--', '--help', '-n', '1.10', '0x10', 'true', '"a"', "'a'", 'a=b', 'a,b'),
);

describe('the command line', () => {
  const cases = {
    'list -nci': { namespace: 'ci' },
    '-n=ci list': { namespace: 'ci' },
    'list -n a --namespace b': { namespace: 'b' },
    'list -Awoname': { 'all-namespaces': true, watch: true, output: 'name' },
    'list -w --watch=false': { watch: false },
    'list -lapp=web': { selector: 'app=web' },
    'list -v 6': { v: 6 },
    'list -v9 --request-timeout=5': { v: 9, 'request-timeout': 5000 },
    'create a --dry-run=none': { 'dry-run': false },
    'create --no-reap pod/a': { 'no-reap': true },
  };
  for (const [line, flags] of Object.entries(cases)) {
    it(`reads "${line}" as kubectl would`, () => expect(read(line).flags).to.include(flags));
  }

  it("takes any text as a flag's value, unchanged", () => {
    const property = fc.property(awkward, awkward, (a, b) => {
      const { flags } = read(['list', '--token', a, '--as-group', a, `--as-group=${b}`]);
      expect(flags).to.deep.include({ token: a, 'as-group': [a, b] });
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('passes on what follows "--" unchanged', () => {
    const property = fc.property(fc.array(awkward), (rest) => {
      expect(read(['heartbeat', 'a', '--', 'echo', ...rest]).argv).to.eql(['echo', ...rest]);
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it('refuses flags that only an object has', () => {
    for (const name of [
      'constructor',
      '__proto__',
      'no-watch',
      'allNamespaces',
      'all',
      '_',
      '$0',
    ]) {
      expect(() => read(`list --${name}`)).to.throw(InputError, 'unknown flag');
    }
  });
});

describe('a verb with sub-verbs', () => {
  const [status, pause] = ['pump status', 'pump pause'].map((name) => ({ ...list, name }));
  const commands = [list, status!, pause!];
  const readLine = (line: string) => readCommandLine(commands, line.split(' '));

  it('runs the sub-verb, with its own flags and arguments', () => {
    const line = readLine('pump -n ci pause a -w');
    expect(line).to.deep.include({ kind: 'run', command: pause, args: ['a'] });
    expect(line).to.nested.include({ 'flags.watch': true, 'flags.namespace': 'ci' });
  });

  it('lists its sub-verbs when given none, and refuses an unknown one', async () => {
    for (const line of ['pump', 'pump -h', 'help pump'])
      expect(readLine(line)).to.eql({ kind: 'help', topic: [status, pause] });
    expect(await helpFor([status!, pause!])).to.match(/lease pump status .*\n.*lease pump pause /);
    expect(() => readLine('pump stop')).to.throw(InputError, 'unknown command "pump stop"');
  });

  it('completes a word at a time', async () => {
    const lines: string[] = [];
    const streams = { line: (text: string) => void lines.push(text) } as Streams;
    await complete(commands, ['p'], { streams, env: {} });
    await complete(commands, ['pump', ''], { streams, env: {} });
    expect(lines).to.eql(['pump', ':4', 'status', 'pause', ':4']);
  });
});

describe('help', () => {
  /** The words that the shell would give the plugin. */
  function wordsOf(example: string) {
    const [line] = /(?<=kubectl lease ).*?(?= \| | && |\)$|$)/.exec(example) ?? [];
    const script = `printf '%s\\0' ${line?.replace(/\$\w+/g, 'x')}`;
    return execFileSync('sh', ['-c', script], { encoding: 'utf8' }).split('\0').slice(0, -1);
  }

  it('puts rare flags last', async () => {
    const [common, rare] = (await helpFor(list)).split('Less common flags:');
    expect(common).to.include('--selector').and.not.include('--chunk-size');
    expect(rare).to.include('--chunk-size').and.not.include('--selector');
  });

  it('folds a long example so that the shell reads the same words', async () => {
    const line = `kubectl lease list ${'-l "a in (b, c)" '.repeat(9)}-w`;
    const help = await helpFor({ ...list, examples: [['Why', line]] });
    const [folded = ''] = /(?<=# Why\n {2}kubectl lease ).*?-w/s.exec(help) ?? [];
    expect(folded).to.include('\\\n');
    const printed = execFileSync('sh', ['-c', `printf '%s,' ${folded}`], { encoding: 'utf8' });
    expect(printed).to.equal(`${wordsOf(line).join()},`);
  });

  for (const command of [undefined, ...COMMANDS]) {
    it(`for ${command?.name ?? 'the plugin'} has its flags, and examples that parse`, async () => {
      const help = await helpFor(command ?? [...COMMANDS]);
      for (const name of Object.keys(command?.flags ?? {})) expect(help).to.include(`--${name}`);
      for (const line of help.split('\n')) expect(line).to.have.length.at.most(80);
      const joined = help.split('Examples:')[1]?.replaceAll('\\\n', '');
      const examples = joined?.match(/^ {2}(?!#).*kubectl lease .*/gm) ?? [];
      const names = examples.map((example) => read(wordsOf(example)).command.name);
      expect(names).to.include(command?.name ?? 'list');
    });
  }
});
