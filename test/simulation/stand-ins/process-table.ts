// In place of /proc. No simulated process has a parent, so the default holder goes by its name alone.

export const runningProcesses = () => [];
