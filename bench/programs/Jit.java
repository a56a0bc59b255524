// Keeps HotSpot's compilers, deoptimizer, implicit null checks and collector busy.
//   java Jit SIZE
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.LongUnaryOperator;
import java.util.stream.IntStream;

public class Jit {
    record Tree(Tree left, Tree right) {}

    static Tree buildTree(int depth) {
        return depth == 0 ? null : new Tree(buildTree(depth - 1), buildTree(depth - 1));
    }

    static int countTree(Tree tree) {
        return tree == null ? 0 : 1 + countTree(tree.left) + countTree(tree.right);
    }

    static int sievePrimes(int limit) {
        boolean[] crossed = new boolean[limit];
        int primes = 0;
        for (int n = 2; n < limit; n++) {
            if (crossed[n])
                continue;
            primes++;
            for (int multiple = 2 * n; multiple < limit; multiple += n)
                crossed[multiple] = true;
        }
        return primes;
    }

    // Compiled code finds the null by SIGSEGV.
    static int catchNulls() {
        int sum = 0;
        for (int i = 0; i < 100_000; i++) {
            String text = i % 20_000 == 19_999 ? null : "four";
            try {
                sum += text.length();
            } catch (NullPointerException expected) {
                sum--;
            }
        }
        return sum;
    }

    // The call site meets a new class every few rounds, and is patched or compiled again.
    static long changeReceiver(int round) {
        LongUnaryOperator[] steps = {x -> x + 3, x -> x * 5, x -> x ^ 77, x -> x - round};
        long value = round;
        for (int i = 0; i < 300_000; i++)
            value = steps[round / 5 % steps.length].applyAsLong(value) % 1_000_003;
        return value;
    }

    static int overflowStack(int depth) {
        return overflowStack(depth + 1) + 1;
    }

    static long work(int round) {
        TreeMap<String, Integer> counts = new TreeMap<>();
        IntStream.range(0, 20_000).forEach(i -> counts.merge("k" + i * round % 997, 1, Integer::sum));
        return countTree(buildTree(16)) + sievePrimes(1_000_000) + catchNulls()
            + changeReceiver(round) + counts.hashCode();
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(2);
        List<Future<Long>> results = new ArrayList<>();
        for (int round = 1; round <= 2 * Integer.parseInt(arguments[0]); round++) {
            int number = round;
            results.add(pool.submit(() -> work(number)));
        }
        for (Future<Long> result : results)
            System.out.println(result.get());
        pool.shutdown();
        try {
            overflowStack(0);
        } catch (StackOverflowError expected) {
            System.out.println("overflow caught");
        }
        System.out.write(new ProcessBuilder("echo", "child").start().getInputStream().readAllBytes());
    }
}
