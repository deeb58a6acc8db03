// What each lock tool does with an exit code, and with a holder that is killed or stopped.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../../scripts/control-plane/ports.js';
import { sleep, startCommand, tempDirectory, until } from '../../support/index.js';
import type { Line } from './timing.js';

/** Gives the words before the command, for a lock of this name. */
export type Tool = (name: string) => Line;

/** Consul is compared only if it is on PATH. */
export async function startConsul() {
  const version = await (async () => startCommand('consul', 'version').exited)().catch(
    () => undefined,
  );
  if (!version) return undefined;
  const [http, server, serf] = [await freePort(), await freePort(), await freePort()];
  const ports = `ports { http = ${http}, server = ${server}, serf_lan = ${serf}, serf_wan = -1, dns = -1, grpc = -1 }`;
  const agent = startCommand('consul', [
    'agent',
    '-dev',
    '-bind=127.0.0.1',
    '-hcl',
    ports,
    '-hcl',
    'disable_update_check = true',
  ]);
  await agent.waitFor('Synced node info');
  const tool: Tool = (name) => [
    'consul',
    'lock',
    `-http-addr=127.0.0.1:${http}`,
    '-shell=false',
    name,
  ];
  return { name: version.stdout.split('\n')[0], tool };
}

async function overlapsAfter(tool: Tool, signal: NodeJS.Signals) {
  const [program, ...args] = tool(`fault-${signal.toLowerCase()}`);
  const log = join(tempDirectory(), 'log');
  const holder = startCommand(program, [
    ...args,
    'sh',
    '-c',
    `while echo old >>${log}; do sleep 0.05; done`,
  ]);
  await until(() => readFileSync(log, 'utf8'));
  const next = startCommand(program, [...args, 'sh', '-c', `echo new >>${log}; sleep 1`]);
  await sleep(1000);
  holder.kill(signal);
  await next.exited;
  holder.killGroup('SIGKILL');
  return readFileSync(log, 'utf8').includes('new\nold') ? 'overlap' : 'no overlap';
}

export async function faultRow(tool: Tool) {
  const [program, ...args] = tool('exit-code');
  const { code } = await startCommand(program, [...args, 'sh', '-c', 'exit 7']).exited;
  return [
    String(code),
    ...(await Promise.all([overlapsAfter(tool, 'SIGKILL'), overlapsAfter(tool, 'SIGSTOP')])),
  ];
}
