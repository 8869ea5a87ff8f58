/* Grouping and padding. */
#include "backend/mlx/layout.h"

#include <algorithm>
#include <bit>
#include <mlx/transforms.h>

namespace {

constexpr size_t TOKENS_STEP = 16, WANTED_MIN = 8;
constexpr size_t GROUP_TOKENS_MAX = 8192;

/* A group costs hundreds of kernel launches, which are taken to be worth this many padded tokens. */
constexpr size_t PADDING_WORTH_A_GROUP = 128;

/* Up to a multiple of `step`, and to one of four values in each doubling. */
size_t round_up(size_t count, size_t step) {
    step = std::max(step, std::bit_floor(count) / 4);
    return (count + step - 1) / step * step;
}

std::vector<Member> members_of(const ly_batch &batch) {
    std::vector<Member> members;
    size_t wanted = 0;
    for (size_t sequence = 0; sequence < batch.sequence_count; sequence++) {
        const size_t start = batch.offsets[sequence], end = batch.offsets[sequence + 1], first = wanted;
        while (wanted < batch.wanted_count && batch.wanted[wanted] < end) {
            wanted++;
        }
        members.push_back({sequence, start, end - start, first, wanted - first});
    }
    return members;
}

int rows_of(const Group &group, ly_plan_buffer buffer) {
    return buffer.wanted ? group.size.wanted : group.size.tokens;
}

/* Calls copy(index in the batch's values, index in the padded ones, count) for each member. */
template <typename Copy> void each_member(const Group &group, ly_plan_buffer buffer, Copy copy) {
    size_t padded = 0;
    for (const Member &member : group.members) {
        copy((buffer.wanted ? member.first_wanted : member.first_token) * buffer.width, padded,
             (buffer.wanted ? member.wanted : member.tokens) * buffer.width);
        padded += rows_of(group, buffer) * buffer.width;
    }
}

} // namespace

std::vector<Group> groups_of(const ly_batch &batch) {
    std::vector<Member> members = members_of(batch);
    std::sort(members.begin(), members.end(), [](const Member &a, const Member &b) {
        return a.tokens != b.tokens ? a.tokens > b.tokens : a.sequence < b.sequence;
    });
    std::vector<Group> groups;
    size_t tokens = 0, avoidable = 0;
    for (const Member &member : members) {
        const size_t own = round_up(member.tokens, TOKENS_STEP);
        if (groups.empty() || avoidable + tokens - own > PADDING_WORTH_A_GROUP ||
            (groups.back().members.size() + 1) * tokens > GROUP_TOKENS_MAX) {
            tokens = own;
            avoidable = 0;
            groups.push_back({{0, int(tokens), int(WANTED_MIN)}, {}});
        }
        avoidable += tokens - own;
        Group &group = groups.back();
        group.members.push_back(member);
        group.size.sequences = int(round_up(group.members.size(), 1));
        group.size.wanted = std::max(group.size.wanted, int(std::bit_ceil(member.wanted)));
    }
    return groups;
}

std::vector<mx::array> inputs_of(const Group &group, const ly_batch &batch, const ly_tensor &embedding) {
    const auto [sequences, tokens, most_wanted] = group.size;
    const size_t places = size_t(sequences) * tokens;
    std::vector<float> embedded(places * embedding.columns);
    std::vector<int> positions(places), spans(places, PADDING), types(sequences);
    std::vector<int> wanted(size_t(sequences) * most_wanted);
    for (size_t row = 0; row < group.members.size(); row++) {
        const Member &member = group.members[row];
        types[row] = int(batch.types[member.sequence]);
        for (size_t i = 0; i < member.tokens; i++) {
            const size_t token = member.first_token + i, place = row * tokens + i;
            ly_tensor_read_row(&embedding, batch.ids[token], &embedded[place * embedding.columns]);
            positions[place] = int(batch.positions ? batch.positions[token] : i);
            spans[place] = batch.spans ? int(batch.spans[token]) : 0;
        }
        for (size_t i = 0; i < member.wanted; i++) {
            const size_t token = batch.wanted[member.first_wanted + i] - member.first_token;
            wanted[row * most_wanted + i] = int(row * tokens + token);
        }
    }
    return {array_of(embedded, {sequences, tokens, int(embedding.columns)}),
            mx::array(positions.data(), {sequences, tokens}), mx::array(spans.data(), {sequences, tokens}),
            mx::array(types.data(), {sequences, 1}), mx::array(wanted.data(), {sequences, most_wanted})};
}

mx::array pad_buffer(const Group &group, ly_plan_buffer buffer, const float *values) {
    std::vector<float> padded(buffer.width * group.size.sequences * rows_of(group, buffer));
    each_member(group, buffer, [&](size_t from, size_t to, size_t count) {
        std::copy_n(values + from, count, &padded[to]);
    });
    return array_of(padded, {group.size.sequences, rows_of(group, buffer), int(buffer.width)});
}

void unpad_buffer(const Group &group, ly_plan_buffer buffer, const mx::array &padded, float *values) {
    mx::array plain = padded;
    mx::eval(plain);
    if (plain.dtype() != mx::float32 || !plain.flags().row_contiguous) {
        plain = mx::contiguous(mx::astype(plain, mx::float32));
        mx::eval(plain);
    }
    each_member(group, buffer, [&](size_t to, size_t from, size_t count) {
        std::copy_n(plain.data<float>() + from, count, values + to);
    });
}
