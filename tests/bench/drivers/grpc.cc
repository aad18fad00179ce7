// gRPC C++ on its fastest path: the asynchronous API with one completion queue on each side, and
// raw byte buffers, so that it has no protobuf overhead.
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "driver.h"

namespace
{

const std::string unary_method = "/bench.Echo/Unary";
const std::string stream_method = "/bench.Echo/Stream";

// Both ends of a stream buffer writes and flush after this many messages.
constexpr long messages_per_flush = 64;

grpc::WriteOptions get_write_options(long index)
{
    return index % messages_per_flush == 0 ? grpc::WriteOptions()
                                           : grpc::WriteOptions().set_buffer_hint();
}

std::string make_address(const bench_options *options)
{
    return "127.0.0.1:" + std::to_string(options->port);
}

// One call on the server. It is the tag of its one pending operation, and deletes itself.
class ServerCall
{
  public:
    ServerCall(grpc::AsyncGenericService *service, grpc::ServerCompletionQueue *queue)
        : service_(service), queue_(queue)
    {
        service->RequestCall(&context_, &stream_, queue, queue, this);
    }

    void advance(bool ok)
    {
        if (!ok || step_ == Step::finishing) {
            delete this;
        } else if (step_ != Step::reading) {
            if (step_ == Step::accepting)
                new ServerCall(service_, queue_);
            step_ = Step::reading;
            stream_.Read(&message_, this);
        } else if (context_.method() == unary_method) {
            step_ = Step::finishing;
            stream_.WriteAndFinish(message_, grpc::WriteOptions(), grpc::Status::OK, this);
        } else {
            step_ = Step::writing;
            stream_.Write(message_, get_write_options(written_++), this);
        }
    }

  private:
    enum class Step {
        accepting,
        reading,
        writing,
        finishing
    };

    grpc::AsyncGenericService *service_;
    grpc::ServerCompletionQueue *queue_;
    grpc::GenericServerContext context_;
    grpc::GenericServerAsyncReaderWriter stream_{&context_};
    grpc::ByteBuffer message_;
    Step step_ = Step::accepting;
    long written_ = 0;
};

void serve(const bench_options *options)
{
    grpc::AsyncGenericService service;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(make_address(options), grpc::InsecureServerCredentials());
    builder.RegisterAsyncGenericService(&service);
    auto queue = builder.AddCompletionQueue();
    auto server = builder.BuildAndStart();
    if (!server)
        bench_fail("cannot start the gRPC server");
    new ServerCall(&service, queue.get());
    bench_signal_ready();
    void *call;
    for (bool ok; queue->Next(&call, &ok);)
        static_cast<ServerCall *>(call)->advance(ok);
}

class Client
{
  public:
    explicit Client(const bench_options *options)
        : size_(options->size), stub_(open_channel(options))
    {
    }

    void call_once()
    {
        grpc::ClientContext context;
        grpc::Status status;
        auto call = stub_.PrepareUnaryCall(&context, unary_method, make_input(), &queue_);
        call->StartCall();
        call->Finish(&result_, &status, this);
        wait_for_event();
        if (!status.ok())
            bench_fail("gRPC: %s", status.error_message().c_str());
        check_result();
    }

    void open_stream()
    {
        stream_ = stub_.PrepareCall(&stream_context_, stream_method, &queue_);
        stream_->StartCall(this);
        wait_for_event();
    }

    // Keeps one write and one read pending; HTTP/2's flow control is the window.
    void stream(long count)
    {
        long last = written_ + count - 1;
        last += (messages_per_flush - last % messages_per_flush) % messages_per_flush;
        long unread = last + 1 - written_;
        bool writing = true;
        write();
        stream_->Read(&result_, &result_);
        while (unread > 0 || writing) {
            if (wait_for_event() == &result_) {
                check_result();
                if (--unread > 0)
                    stream_->Read(&result_, &result_);
            } else if ((writing = written_ <= last)) {
                write();
            }
        }
    }

  private:
    static std::shared_ptr<grpc::Channel> open_channel(const bench_options *options)
    {
        grpc::ChannelArguments arguments;
        arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
        arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
        arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
        return grpc::CreateCustomChannel("ipv4:" + make_address(options),
                                         grpc::InsecureChannelCredentials(), arguments);
    }

    grpc::ByteBuffer make_input() const
    {
        grpc::Slice slice(bench_next_input(), size_);
        return {&slice, 1};
    }

    void write()
    {
        stream_->Write(make_input(), get_write_options(written_++), this);
    }

    void *wait_for_event()
    {
        void *tag;
        bool ok;
        if (!queue_.Next(&tag, &ok) || !ok)
            bench_fail("a gRPC operation failed");
        return tag;
    }

    void check_result()
    {
        grpc::Slice slice;
        if (!result_.DumpToSingleSlice(&slice).ok())
            bench_fail("a gRPC result is missing");
        bench_check_result(slice.begin(), slice.size());
    }

    size_t size_;
    grpc::GenericStub stub_;
    grpc::CompletionQueue queue_;
    grpc::ClientContext stream_context_;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
    grpc::ByteBuffer result_;
    long written_ = 0;
};

void run_unary(const bench_options *options)
{
    Client client(options);
    bench_measure_latency([](void *state, long) { static_cast<Client *>(state)->call_once(); },
                          &client);
}

void run_stream(const bench_options *options)
{
    Client client(options);
    client.open_stream();
    bench_measure_rate([](void *state, long count) { static_cast<Client *>(state)->stream(count); },
                       &client);
}

} // namespace

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {
        {"serve", serve}, {"unary", run_unary}, {"stream", run_stream}, {}};
    return bench_main(argc, argv, modes);
}
