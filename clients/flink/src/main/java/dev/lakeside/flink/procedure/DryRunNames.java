package dev.lakeside.flink.procedure;

import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * The names under which someone may ask for a dry run. Flink drops a named argument that a procedure does not declare,
 * before a catalog can see it, and the call then runs for real. So each procedure declares those of these that it
 * lacks, as optional BOOLEAN arguments after its own, and refuses a call that sets one.
 */
final class DryRunNames {
    static final String PROPER = "dry_run";
    /**
     * No two may differ by case alone: Flink itself refuses a declared name in another case. Nor can {@code dry-run}
     * be among them, because Flink 2 rejects a procedure with such an argument.
     */
    private static final List<String> ALL = List.of(PROPER, "dryRun", "dry", "dry_runs", "is_dry_run", "isDryRun",
            "dyr_run", "dry_urn", "dry_rum", "preview", "simulate", "validate_only");

    private DryRunNames() {
    }

    static List<String> missingFrom(List<String> declared) {
        return ALL.stream()
                .filter(name -> declared.stream().noneMatch(name::equalsIgnoreCase))
                .collect(Collectors.toList());
    }

    /** The first of {@code names} that is true, where their values are the last of {@code parameters}. */
    static Optional<String> askedFor(List<String> names, Object[] parameters) {
        int first = parameters.length - names.size();
        return IntStream.range(0, names.size())
                .filter(i -> Boolean.TRUE.equals(parameters[first + i]))
                .mapToObj(names::get)
                .findFirst();
    }

    static String misspelt(String procedure, String name) {
        return procedure + " has no argument '" + name + "', and nothing was changed. For a dry run, write "
                + PROPER + " => true.";
    }
}
