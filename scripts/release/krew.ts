import { writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { dump } from 'js-yaml';
import { VERSION } from '../../shared/product.js';
import type { Archive } from './archives.js';
import { sha256Of } from './checksums.js';

const DESCRIPTION = `Shows who holds each Lease and until when, runs a command under a cluster-wide
lock, and keeps a pod alive by heartbeat.
`;

/** krew wants the file to be named after the plugin. */
export function writeKrewManifest(
  directory: string,
  repository: string,
  archives: readonly Archive[],
): string {
  const downloads = `${repository}/releases/download/v${VERSION}`;
  const manifest = {
    apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
    kind: 'Plugin',
    metadata: { name: 'lease' },
    spec: {
      version: `v${VERSION}`,
      homepage: repository,
      shortDescription: 'Inspect Leases, take locks, send heartbeats',
      description: DESCRIPTION,
      caveats: `Reaping pods needs the server:\n  kubectl apply -f ${downloads}/install.yaml\n`,
      platforms: archives.map(({ path, os, arch }) => ({
        selector: { matchLabels: { os, arch } },
        uri: `${downloads}/${basename(path)}`,
        sha256: sha256Of(path),
        bin: 'kubectl-lease',
      })),
    },
  };
  const path = join(directory, 'lease.yaml');
  writeFileSync(path, dump(manifest, { lineWidth: -1 }));
  return path;
}
