/* A plan as MLX operations. */
#ifndef LY_BACKEND_MLX_PROGRAM_H
#define LY_BACKEND_MLX_PROGRAM_H

#include <array>
#include <list>

#include "backend/mlx/layout.h"

/* Those of one group, each [sequences, tokens or wanted, width]. */
using Buffers = std::array<Maybe, LY_PLAN_BUFFERS_MAX>;

class Program {
  public:
    Program(const ly_plan &source, ly_precision precision);

    /* Starts a range of steps on one group. The whole plan runs as a compiled graph. */
    void run(const Group &group, const ly_batch &batch, size_t first, size_t end, Buffers &buffers);

    const ly_plan &plan;
    const mx::Dtype type; /* Of what lies between products. The residual is always f32. */
    std::vector<StepWeights> weights;

  private:
    using Graph = std::function<std::vector<mx::array>(const std::vector<mx::array> &)>;
    const Graph &graph_for(Size size);

    std::list<std::pair<Size, Graph>> graphs; /* The last used comes first. */
};

#endif
