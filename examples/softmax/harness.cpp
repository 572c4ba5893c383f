// The timing loop. It tunes in the pilot, and in a measurement obeys the frozen selection.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numeric>
#include <random>
#include <stdexcept>

#include "softmax.h"

namespace {

struct WrongAnswer : std::runtime_error {
    using std::runtime_error::runtime_error;
};

const std::vector<int> kShapes = {64, 1024, 4096};  // columns
constexpr int kPilotRounds = 9;
constexpr int kCheckedRows = 12;  // no multiple of 8, so that a block of rows is left part full
constexpr double kTolerance = 1e-4;

Problem make_problem(int rows, int cols, std::mt19937& random) {
    Problem problem{rows, cols, 0.125f, std::vector<float>(static_cast<size_t>(rows) * cols)};
    // Around 1000, exp overflows unless the row's maximum is subtracted first.
    std::normal_distribution<float> logits(1000.0f, 16.0f);
    for (float& value : problem.input) value = logits(random);
    return problem;
}

Problem timed_problem(int cols, std::mt19937& random) {
    return make_problem(std::max(1, timed_elements() / cols), cols, random);
}

// Compares with softmax in double precision and throws on a wrong answer, which must never be timed.
double check(const Problem& problem, int variant) {
    const std::vector<float> output = compute(variant);
    std::vector<double> exact(problem.cols);
    double worst = 0;
    for (int row = 0; row < problem.rows; ++row) {
        const size_t start = static_cast<size_t>(row) * problem.cols;
        const float* in = problem.input.data() + start;
        const double top = *std::max_element(in, in + problem.cols);
        for (int col = 0; col < problem.cols; ++col) exact[col] = std::exp(problem.scale * (in[col] - top));
        const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
        for (int col = 0; col < problem.cols; ++col) {
            const double error = std::abs(output[start + col] * sum / exact[col] - 1);
            if (!(error <= kTolerance)) {  // also true of NaN
                throw WrongAnswer(variants()[variant] + " is wrong at row " + std::to_string(row) +
                                  ", column " + std::to_string(col));
            }
            worst = std::max(worst, error);
        }
    }
    return worst;
}

int variant_named(const std::string& name) {
    const auto found = std::find(variants().begin(), variants().end(), name);
    if (found == variants().end()) throw std::runtime_error("there is no variant " + name);
    return static_cast<int>(found - variants().begin());
}

std::vector<int> every_variant() {
    std::vector<int> all(variants().size());
    std::iota(all.begin(), all.end(), 0);
    return all;
}

std::ofstream create(const std::string& path) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(path);
    return file;
}

// Reads one shape's choice from {"64": {"best": "NAME"}, ...}, as the pilot wrote it.
int selected_variant(const std::string& path, int cols) {
    std::ifstream file(path);
    const std::string text{std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
    const size_t key = text.find("\"best\"", text.find('"' + std::to_string(cols) + '"'));
    if (key == std::string::npos) throw std::runtime_error(path + " has no choice for " + std::to_string(cols));
    const size_t start = text.find('"', text.find(':', key)) + 1;
    return variant_named(text.substr(start, text.find('"', start) - start));
}

void pilot(const std::string& out, std::mt19937& random) {
    std::ofstream selection = create(out + "/selected-configs.json");
    for (int cols : kShapes) {
        const Problem problem = timed_problem(cols, random);
        load(problem);
        std::vector<int> order = every_variant();
        std::vector<std::vector<double>> times(order.size());
        for (int variant : order) check(problem, variant);
        for (int round = 0; round < kPilotRounds; ++round) {
            std::shuffle(order.begin(), order.end(), random);
            for (int variant : order) times[variant].push_back(time_us(variant));
        }
        for (auto& each : times) std::sort(each.begin(), each.end());
        const auto best = std::min_element(times.begin() + 1, times.end(), [](const auto& a, const auto& b) {
            return a[kPilotRounds / 2] < b[kPilotRounds / 2];
        });
        selection << (cols == kShapes.front() ? "{" : ",\n ") << '"' << cols << "\": {\"best\": \""
                  << variants()[best - times.begin()] << "\"}";
        unload();
    }
    selection << "}" << std::endl;
}

void measure(const std::string& out, const std::string& selected, const std::string& replicate, int blocks,
             std::mt19937& random) {
    std::ofstream rows = create(out + "/timings.jsonl");
    std::vector<int> shapes = kShapes;
    if (replicate == "b") std::reverse(shapes.begin(), shapes.end());
    for (int cols : shapes) {
        const Problem problem = timed_problem(cols, random);
        load(problem);
        std::vector<int> order = {0, selected_variant(selected, cols)};
        for (int variant : order) {
            const double error = check(problem, variant);
            rows << "{\"kind\": \"check\", \"cols\": " << cols << ", \"kernel\": \"" << variants()[variant]
                 << "\", \"relative_error\": " << error << "}\n";
            time_us(variant);  // warm-up
        }
        for (int round = 0; round < blocks; ++round) {
            std::shuffle(order.begin(), order.end(), random);
            for (int variant : order) {
                const double interval = time_us(variant);
                rows << "{\"kind\": \"timing\", \"cols\": " << cols << ", \"variant\": \""
                     << (variant == 0 ? "reference" : "tuned") << "\", \"round\": " << round
                     << ", \"interval_us\": " << interval << "}\n";
            }
        }
        unload();
    }
    rows.flush();
}

void check_all(int cols, std::mt19937& random) {
    const Problem problem = make_problem(kCheckedRows, cols, random);
    load(problem);
    for (int variant : every_variant()) {
        std::printf("%s: relative error %.2g\n", variants()[variant].c_str(), check(problem, variant));
    }
    unload();
}

void profile_shape(int cols, int variant, std::mt19937& random) {
    const Problem problem = timed_problem(cols, random);
    load(problem);
    time_us(variant);  // warm-up, outside the capture range
    profile(variant);
    unload();
}

// Prints what the frozen selection runs on each shape, beside the baseline.
void trace(const std::string& selected, std::mt19937& random) {
    for (int cols : kShapes) {
        const Problem problem = timed_problem(cols, random);
        load(problem);
        for (int variant : {0, selected_variant(selected, cols)}) {
            std::printf("%dx%d %s %.3f us\n", problem.rows, cols, variants()[variant].c_str(), time_us(variant));
        }
        unload();
    }
}

int positive(const std::string& text) {
    const int number = std::atoi(text.c_str());
    if (number <= 0) throw std::runtime_error(text + " is not a positive number");
    return number;
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> args(argv + 1, argv + argc);
    const auto is = [&](const char* mode, size_t count) { return args.size() == count + 1 && args[0] == mode; };
    std::mt19937 random(1);  // the evidence is repeatable: ncu replays the whole program for each pass
    if (is("pilot", 2)) {
        random.seed(std::stoull(args[2]));
        pilot(args[1], random);
    } else if (is("measure", 5)) {
        random.seed(std::stoull(args[5]));
        measure(args[1], args[2], args[3], positive(args[4]), random);
    } else if (is("check", 1)) {
        check_all(positive(args[1]), random);
    } else if (is("profile", 2)) {
        profile_shape(positive(args[1]), variant_named(args[2]), random);
    } else if (is("trace", 1)) {
        trace(args[1], random);
    } else {
        std::fputs("usage: softmax pilot OUT SEED | measure OUT SELECTED REPLICATE BLOCKS SEED\n"
                   "             | check COLS | profile COLS VARIANT | trace SELECTED\n", stderr);
        return 2;
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "softmax: %s\n", error.what());
    return dynamic_cast<const WrongAnswer*>(&error) ? 7 : 1;  // the campaigns' wrong_answer_exit
}
