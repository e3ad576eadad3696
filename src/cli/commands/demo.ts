import type { Command } from "commander";

export function addDemo(program: Command): void {
  program
    .command("demo")
    .description("watch a user remove a connector and a stale agent be refused, on a throwaway local gateway")
    .action(async () => {
      const { tellStory } = await import("../demo-story.ts");
      await tellStory();
    });
}
