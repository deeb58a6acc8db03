// In place of the kubeconfig and of HTTP: each process has a link to the model.

import { Process } from '../process.js';

export const resolveConnection = () => ({ namespace: Process.current.namespace });

export function Transport() {
  return Process.current.link;
}
