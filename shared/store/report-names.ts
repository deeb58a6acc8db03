// Reads the Namespaces that give a report its names back: see reaping/anonymity.ts.

import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { Metadata } from '../kube/objects.js';
import { hasAnonymous, withNames } from '../reaping/anonymity.js';
import type { ObservedServer } from '../reaping/forecast.js';
import type { Client } from './client.js';

function serverWithNames(server: ObservedServer, seen: readonly Metadata[]): ObservedServer {
  const report = server.report && withNames(server.report, seen);
  return { ...server, report, namespaces: report?.namespaces };
}

/** It never rejects. `wanted` is the namespace in question, which a tenant may get but not list. */
export async function readNames(
  client: Client,
  server: ObservedServer,
  wanted: string | undefined,
  call: Call | undefined,
): Promise<ObservedServer> {
  if (!server.report || !hasAnonymous(server.report)) return server;
  const namespaces = client.namespaces();
  const [all, own] = await Promise.allSettled([
    namespaces.list({}, call),
    wanted === undefined ? undefined : namespaces.get(wanted, call),
  ]);
  if (all.status === 'fulfilled')
    return serverWithNames(
      server,
      all.value.items.map(({ metadata }) => metadata),
    );
  if (own.status === 'rejected') return { ...server, isUnmatched: !hasStatus(own.reason, 404) };
  return own.value ? serverWithNames(server, [own.value.metadata]) : server;
}
