import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PRODUCT, VERSION } from '../../shared/product.js';
import { scratchDirectory } from '../control-plane/lifeline.js';
import { projectPath } from '../control-plane/project.js';
import { which } from '../control-plane/tools.js';

/** Packs manifests/chart, with `image` as its default image. */
export function writeChart(directory: string, image: string): string {
  const helm = which('helm');
  if (!helm) throw new Error('the chart is packed by helm, which is not on PATH');
  const chart = scratchDirectory('chart');
  cpSync(projectPath('manifests/chart'), chart.path, { recursive: true });
  cpSync(projectPath('LICENSE'), join(chart.path, 'LICENSE'));
  // Edited as text, because `helm show values` prints the comments.
  const values = join(chart.path, 'values.yaml');
  const text = readFileSync(values, 'utf8');
  writeFileSync(values, text.replace(`repository: ${PRODUCT}\n`, `repository: ${image}\n`));
  execFileSync(helm, ['package', chart.path, '--destination', directory]);
  chart.remove();
  return join(directory, `${PRODUCT}-${VERSION}.tgz`);
}
