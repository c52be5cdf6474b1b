// What a Network shares with its tensors and its callbacks: the C handle, and the way back from C.
#pragma once

#include <mutex>

#include "../config.h"

namespace lite {

using AsyncCallback = std::function<void()>;
using StartCallback = std::function<void(
    const std::unordered_map<std::string, std::pair<IO, std::shared_ptr<Tensor>>>&)>;
using FinishCallback = StartCallback;

namespace detail {

class NetworkState {
public:
    static std::shared_ptr<NetworkState> make(const Config& config, const NetworkIO& io) {
        std::vector<LiteIO> inputs = in_c(io.inputs), outputs = in_c(io.outputs);
        auto state = std::make_shared<NetworkState>();
        state->self_ = state;
        check(LITE_make_network(&state->handle_, in_c(config),
                                {inputs.data(), outputs.data(), inputs.size(), outputs.size()}));
        return state;
    }

    ~NetworkState() {
        if (handle_) LITE_destroy_network(handle_);
    }

    LiteNetwork handle() const { return handle_; }

    // The same object each time, as programs keep references to it.
    std::shared_ptr<Tensor> tensor(LiteTensor handle) {
        std::lock_guard<std::mutex> guard(mutex_);
        std::shared_ptr<Tensor>& known = users_.tensors[handle];
        if (!known) known = Tensor::of(Tensor::Handle(self_.lock(), handle));
        return known;
    }

    void set_async(const AsyncCallback& callback) {
        check(LITE_set_async_callback_with_userdata(handle_, on_async, this));
        store(users_.async, callback);
    }
    void set_start(const StartCallback& callback) {
        check(LITE_set_start_callback_with_userdata(handle_, on_tensors<&Users::start>, this));
        store(users_.start, callback);
    }
    void set_finish(const FinishCallback& callback) {
        check(LITE_set_finish_callback_with_userdata(handle_, on_tensors<&Users::finish>, this));
        store(users_.finish, callback);
    }

    // After LITE_forward or LITE_wait. What a callback threw comes first.
    void check_pass(int status) {
        std::unique_lock<std::mutex> guard(mutex_);
        std::exception_ptr error = std::exchange(error_, nullptr);
        guard.unlock();
        rethrow(error);
        check(status);
    }

    // The Network ends. Its last run does too, and the tensors that a program holds live on.
    void close() {
        if (!load(users_.async)) store(users_.finish, {});
        LITE_wait(handle_);
        Users ending;
        std::lock_guard<std::mutex> guard(mutex_);
        std::swap(ending, users_);
    }

private:
    template <class Callback>
    using Shared = std::shared_ptr<const Callback>;  // one that is running may be replaced

    // Each of these may own the state.
    struct Users {
        std::unordered_map<LiteTensor, std::shared_ptr<Tensor>> tensors;
        Shared<AsyncCallback> async;
        Shared<StartCallback> start, finish;
    };

    template <class Callback>
    void store(Shared<Callback>& place, const Callback& callback) {
        Shared<Callback> other = callback ? std::make_shared<Callback>(callback) : nullptr;
        std::lock_guard<std::mutex> guard(mutex_);
        place.swap(other);
    }

    template <class Callback>
    Shared<Callback> load(const Shared<Callback>& place) {
        std::lock_guard<std::mutex> guard(mutex_);
        return place;
    }

    // No exception may reach C.
    template <class Body>
    static int guarded(void* data, Body body) noexcept {
        auto state = static_cast<NetworkState*>(data)->self_.lock();
        try {
            if (state) body(*state);
        } catch (...) {
            std::lock_guard<std::mutex> guard(state->mutex_);
            if (!state->error_) state->error_ = std::current_exception();
        }
        return 0;
    }

    static int on_async(void* data) {
        return guarded(data, [](NetworkState& state) {
            if (auto callback = state.load(state.users_.async)) (*callback)();
        });
    }

    template <Shared<StartCallback> Users::*Which>
    static int on_tensors(const LiteIO* ios, const LiteTensor* tensors, size_t count, void* data) {
        return guarded(data, [=](NetworkState& state) {
            auto callback = state.load(state.users_.*Which);
            if (!callback) return;
            std::unordered_map<std::string, std::pair<IO, std::shared_ptr<Tensor>>> given;
            const LiteTensor* next = tensors;
            for (const IO& io : from_c(ios, count)) given[io.name] = {io, state.tensor(*next++)};
            (*callback)(given);
        });
    }

    LiteNetwork handle_ = nullptr;
    std::weak_ptr<NetworkState> self_;
    std::mutex mutex_;
    Users users_;
    std::exception_ptr error_;
};

}  // namespace detail
}  // namespace lite
