// Makes the files of a release. A binary can be made only on its own platform, so that is one
// step, run on each, and what describes all of them is another.

import { copyFileSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { messageOf } from '../../shared/kube/errors.js';
import { projectPath } from '../control-plane/project.js';
import { chosenNode } from '../embedded-node.js';
import { archivesIn, makeArchive } from './archives.js';
import { writeChart } from './chart.js';
import { writeChecksums } from './checksums.js';
import { writeInstallManifest } from './install-manifest.js';
import { writeKrewManifest } from './krew.js';

const USAGE = `usage: npm run release -- binary [--out DIR] [--node PATH]
       npm run release -- assemble --repository URL --image NAME [--out DIR]`;

/** With no tag or digest: the tag is the package's version. */
const IMAGE_NAME = /^([a-z0-9.-]+(:\d+)?\/)?[a-z0-9][a-z0-9._/-]*$/;

async function release(): Promise<string[]> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      out: { type: 'string', default: 'dist/release' },
      node: { type: 'string' },
      repository: { type: 'string' },
      image: { type: 'string' },
    },
  });
  const { repository, image } = values;
  const step = positionals.join(' ');
  const out = resolve(values.out);
  if (step === 'binary') {
    mkdirSync(out, { recursive: true });
    return [await makeArchive(out, chosenNode(values.node))];
  }
  if (step !== 'assemble' || !repository || !image) throw new Error(USAGE);
  if (!/^https?:\/\/\S+$/.test(repository)) throw new Error('--repository must be a web address');
  if (!IMAGE_NAME.test(image)) throw new Error('--image must be a lower-case name with no tag');
  const archives = archivesIn(out);
  if (archives.length === 0) throw new Error(`${out} has no archive: run the binary step first`);
  const sbom = join(out, 'sbom.cdx.json');
  copyFileSync(projectPath('dist/sbom.cdx.json'), sbom);
  const files = [
    writeInstallManifest(out, image),
    writeChart(out, image),
    writeKrewManifest(out, repository.replace(/\/+$/, ''), archives),
    sbom,
  ];
  return [...files, writeChecksums(out, [...archives.map(({ path }) => path), ...files])];
}

try {
  console.log((await release()).join('\n'));
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
