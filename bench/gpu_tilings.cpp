/* Measures the quickest way to run an encoder layer on sm_90, at each size that has a graph, and prints the
 * lines of src/backend/cuda/measured.inc. Every tiling that it tries is checked against the portable kernels.
 *
 * A search improves one product at a time. Kernels that overlap divide a processor's shared memory, so it
 * starts from several divisions, and from what was last measured. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <algorithm>
#include <vector>

#include "backend/cuda/steps.h"

extern "C" const ly_plan *gpu_tilings_plan(const char *folder);

namespace {

enum { LAYERS = 6, STEPS = 1 + 5 * LAYERS, KB = 1024 }; /* More weights than the L2 cache holds. */
constexpr int STEP_OF[PRODUCTS] = {6, 8, 9, 10};

void require(layac_status status) {
    if (status != LAYAC_OK) {
        fprintf(stderr, "%s\n", layac_error_message());
        exit(1);
    }
}

void require(cudaError_t error) {
    require(check(error, "measure"));
}

/* One sequence, or two where it would be longer than a model reads. */
void describe_batch(const Workspace &workspace, const Extent &extent) {
    const uint32_t tokens = extent.tokens;
    const uint32_t sequences = tokens > 512 ? 2 : 1;
    const uint32_t offsets[] = {0, tokens / sequences, tokens};
    const uint32_t types[2] = {};
    std::vector<uint32_t> ids(tokens);
    std::generate(ids.begin(), ids.end(), [id = 0]() mutable { return id = (id + 37) % 1000; });
    describe({sequences, tokens, sequences, ids.data(), offsets, types, offsets},
             description_at(workspace.host_description, extent));
}

class Search {
  public:
    Search(ly_program &loaded, const Extent &extent)
        : program(loaded), pass{program, workspace, extent, nullptr} {
        require(cudaStreamCreate(&stream));
        require(cudaEventCreate(&start));
        require(cudaEventCreate(&stop));
        require(cudaMallocHost(&actual, extent.tokens * program.width * sizeof(float)));
        require(workspace_reserve(&workspace, program, graph_extent(GRAPHS - 1), stream));
        describe_batch(workspace, extent);
        program.device.hopper = false;
        require(pass.queue_steps(stream, 0, STEPS));
        program.device.hopper = true;
        export_residual();
        expected.assign(actual, actual + extent.tokens * program.width);
        layer = {program.width, program.inner_width, extent.tokens};
        for (int i = 0; i < PRODUCTS; i++) {
            layer.products[i] = choose_tiling(pass.linear_of(STEP_OF[i]), nullptr, program.device.processors);
        }
        pass.measured = &layer;
    }

    ~Search() {
        workspace_free(&workspace);
        cudaFreeHost(actual);
        cudaEventDestroy(start);
        cudaEventDestroy(stop);
        cudaStreamDestroy(stream);
    }

    MeasuredLayer run() {
        const MeasuredLayer estimated = layer;
        const double before = microseconds(20);
        MeasuredLayer best = layer;
        double least = before;
        for (const int wide : {112, 136, 160, 226}) {
            layer = estimated;
            for (int round = 0; round < 2; round++) {
                for (int i = 0; i < PRODUCTS; i++) {
                    record = round == 0 ? INFINITY : record; /* The estimate may not fit this division. */
                    improve(i, wide == 226 || i == PRODUCT_QKV || i == PRODUCT_GATED ? wide : 225 - wide);
                }
                improve_overlap();
            }
            if (const double time = microseconds(20); time < least) {
                least = time;
                best = layer;
            }
        }
        double known = INFINITY;
        if (const MeasuredLayer *old =
                find_measured_layer(layer.width, layer.inner_width, layer.rows, program.device.processors)) {
            layer = *old;
            known = microseconds(20);
        }
        layer = known < least ? layer : best;
        record = std::min(known, least);
        for (int i = 0; i < PRODUCTS; i++) {
            for (const int kilobytes : {74, 90, 112, 136, 160, 190}) {
                improve(i, kilobytes);
            }
        }
        improve_overlap();
        fprintf(stderr, "%d rows: %.1f microseconds a layer; estimated %.1f, and as last measured %.1f\n",
                layer.rows, microseconds(20) / LAYERS, before / LAYERS, known / LAYERS);
        return layer;
    }

  private:
    ly_program &program;
    Workspace workspace = {};
    Pass pass;
    MeasuredLayer layer = {}; /* The one on trial. */
    double record = INFINITY;
    cudaStream_t stream = nullptr;
    cudaEvent_t start = nullptr;
    cudaEvent_t stop = nullptr;
    float *actual = nullptr;
    std::vector<float> expected;

    void export_residual() {
        export_rows({stream}, workspace.buffers[program.plan->steps[0].output], actual, pass.extent.tokens);
        require(cudaStreamSynchronize(stream));
    }

    double microseconds(int runs) {
        cudaGraphExec_t graph = nullptr;
        require(pass.capture_steps(stream, 0, STEPS, &graph));
        require(cudaGraphLaunch(graph, stream));
        require(cudaEventRecord(start, stream));
        for (int i = 0; i < runs; i++) {
            require(cudaGraphLaunch(graph, stream));
        }
        require(cudaEventRecord(stop, stream));
        export_residual();
        if (!std::equal(expected.begin(), expected.end(), actual,
                        [](float a, float b) { return fabsf(a - b) < 0.03F; })) {
            require(report(LAYAC_ERROR_NUMERIC, nullptr, "a tiling of %d rows is wrong", layer.rows));
        }
        float milliseconds = 0;
        require(cudaEventElapsedTime(&milliseconds, start, stop));
        cudaGraphExecDestroy(graph);
        return milliseconds * 1000 / runs;
    }

    /* Keeps a change if it beats the record, also when it is timed again. */
    template <typename Value> void attempt(Value &place, const Value &value) {
        const Value old = place;
        place = value;
        const double time = microseconds(2) < record + 1 ? microseconds(8) : INFINITY;
        if (time < record - 0.2) {
            record = time;
        } else {
            place = old;
        }
    }

    void improve_overlap() {
        for (Tiling &tiling : layer.products) {
            attempt(tiling.early, !tiling.early && tiling.rows > 0);
        }
        attempt(layer.attention.alone, !layer.attention.alone);
        attempt(layer.attention.early, !layer.attention.early);
    }

    void improve_stages(int product, const Linear &linear, Tiling tiling, int kilobytes) {
        const int processors = program.device.processors;
        const int tiles = divide_up(linear.rows, tiling.rows) *
                          divide_up(linear.layer.features, tiling.features) * tiling.splits;
        const bool small = linear.rows <= 200;
        if (tiles < (small ? 24 : processors / 2) || tiles > (small ? processors * 4 / 3 : processors * 2)) {
            return;
        }
        for (const int stages : {3, 4, 6, 8, 12}) {
            tiling.row_stages = stages;
            if (stages <= divide_up(linear.input.blocks, tiling.splits) &&
                fit_weight_stages(&tiling, linear.input.blocks, kilobytes * KB)) {
                attempt(layer.products[product], tiling);
            }
        }
    }

    void improve(int product, int kilobytes) {
        const Linear linear = pass.linear_of(STEP_OF[product]);
        const bool early = layer.products[product].early;
        if (linear.rows >= 512) {
            attempt(layer.products[product], {0, throughput_features_least(linear.layer.ending)});
        }
        const int least = linear.rows > 200 ? 48 : linear.rows > 64 ? 24 : 16;
        for (int rows = least; rows <= std::min(128, linear.rows); rows += ROW_MULTIPLE) {
            const bool even =
                rows == round_up(divide_up(linear.rows, divide_up(linear.rows, rows)), ROW_MULTIPLE);
            for (int splits = 1; splits <= 2 && even; splits++) {
                for (int groups = 1; groups <= latency_groups_most(linear.layer.ending, splits, false);
                     groups++) {
                    improve_stages(product, linear, {rows, groups * GROUP_COLUMNS, splits, 0, 0, early},
                                   kilobytes);
                }
            }
        }
    }
};

void print(const MeasuredLayer &layer) {
    printf("{%d, %d, %d, {%d, %d}, {", layer.width, layer.inner_width, layer.rows, layer.attention.alone,
           layer.attention.early);
    for (const Tiling &each : layer.products) {
        printf("%s{%d,%d,%d,%d,%d,%d}", &each == layer.products ? "" : ", ", each.rows, each.features,
               each.splits, each.row_stages, each.weight_stages, each.early);
    }
    puts("}},");
    fflush(stdout);
}

} // namespace

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: gpu_tilings FOLDER [ROWS...]\n", stderr);
        return 2;
    }
    report = layac_error_set;
    const ly_backend_options options = {LY_PRECISION_F16};
    const ly_plan *plan = gpu_tilings_plan(argv[1]);
    ly_program *program = nullptr;
    require(plan != nullptr ? program_load(plan, &options, nullptr, &program) : LAYAC_ERROR_MODEL);
    if (!program->device.hopper || plan->step_count <= STEPS) {
        require(report(LAYAC_ERROR_ARGUMENT, nullptr,
                       "it needs an sm_90 GPU, and a model of %d layers or more", LAYERS));
    }
    for (int i = 0; i < GRAPHS; i++) {
        if (argc == 2 || std::any_of(argv + 2, argv + argc,
                                     [&](const char *rows) { return atoi(rows) == GRAPH_TOKENS[i]; })) {
            print(Search(*program, graph_extent(i)).run());
        }
    }
    program_unload(program);
    return 0;
}
